package websocket

import (
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/services/httpd"
)

// The header fields, as net/http spells them.
const (
	keyField        = "Sec-Websocket-Key"
	acceptField     = "Sec-Websocket-Accept"
	versionField    = "Sec-Websocket-Version"
	protocolField   = "Sec-Websocket-Protocol"
	extensionsField = "Sec-Websocket-Extensions"
)

const version = "13"

// A route answers opening handshakes (RFC 6455, 4.2).
type route struct {
	plain, deflating *hsha.Server
	origins          origins
	subprotocols     []string
	compress         bool
	fallback         http.Handler
	// keepsValues is off where no middleware can have added any, since they keep the whole request alive.
	keepsValues bool
}

func newRoute(app *hsha.Server, o Options) (*route, error) {
	for _, name := range o.Subprotocols {
		if !httpguts.ValidHeaderFieldName(name) { // which is a token too
			return nil, fmt.Errorf("websocket: the subprotocol %q is not an HTTP token", name)
		}
	}
	origins, originsErr := parseOrigins(o.Origins)
	plain, deflating, err := newMessageServers(app, o)
	return &route{
		plain: plain, deflating: deflating, origins: origins, subprotocols: slices.Clone(o.Subprotocols),
		compress: o.Compress, fallback: o.Fallback,
	}, errors.Join(originsErr, err)
}

func (r *route) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	answer := w.Header()
	switch refused := r.judge(request); {
	case refused == nil:
		r.accept(w, request)
	case refused == notAsked && r.fallback != nil:
		r.fallback.ServeHTTP(w, request)
	default:
		if refused.status == http.StatusUpgradeRequired {
			answer.Set("Upgrade", "websocket")
			answer.Set("Connection", "Upgrade")
			answer.Set(versionField, version)
		}
		if refused == notGet {
			answer.Set("Allow", http.MethodGet)
		}
		http.Error(w, refused.reason, refused.status)
	}
}

type refusal struct {
	status int
	reason string
}

var (
	notAsked = &refusal{http.StatusUpgradeRequired, "this address speaks WebSocket"}
	notGet   = &refusal{http.StatusMethodNotAllowed, "a WebSocket handshake must be a GET"}
)

// judge returns nil for a handshake that may be accepted.
func (r *route) judge(request *http.Request) *refusal {
	switch asked := request.Header; {
	case !lists(asked["Upgrade"], "websocket"):
		return notAsked
	case request.Method != http.MethodGet:
		return notGet
	case request.ProtoMajor != 1 || request.ProtoMinor < 1:
		return &refusal{http.StatusBadRequest, "a WebSocket handshake must be HTTP/1.1"}
	case !slices.Equal(asked[versionField], []string{version}):
		return &refusal{http.StatusUpgradeRequired, "Sec-WebSocket-Version must be " + version}
	case !lists(asked["Connection"], "upgrade") || request.Close:
		return &refusal{http.StatusBadRequest, "the Connection field must say Upgrade: a proxy may have changed it"}
	case request.ContentLength != 0:
		return &refusal{http.StatusBadRequest, "a WebSocket handshake has no body"}
	case len(asked[keyField]) != 1 || !validKey(asked[keyField][0]):
		return &refusal{http.StatusBadRequest, "Sec-WebSocket-Key must be 16 bytes in base64"}
	case !r.origins.allow(request):
		return &refusal{http.StatusForbidden, "pages of this origin may not connect"}
	}
	return nil
}

func lists(fields []string, token string) bool {
	return httpguts.HeaderValuesContainsToken(fields, token)
}

func (r *route) accept(w http.ResponseWriter, request *http.Request) {
	agreed := r.agree(request.Header)
	for name, value := range agreed.fields {
		w.Header().Set(name, value)
	}
	c, err := httpd.Switch(w, request, agreed.server)
	if err != nil {
		for name := range agreed.fields {
			w.Header().Del(name)
		}
		http.Error(w, "cannot switch to WebSocket: "+err.Error(), http.StatusInternalServerError)
		return
	}
	if agreed.note(c); r.keepsValues {
		c.SetValues(request.Context())
	}
}

// An agreement is the answer to a handshake, and the server that will keep to it.
type agreement struct {
	server                          *hsha.Server
	accept, subprotocol, extensions string
}

func (r *route) agree(asked http.Header) agreement {
	a := agreement{
		server: r.plain, accept: acceptFor(asked[keyField][0]), subprotocol: r.chooseSubprotocol(asked[protocolField]),
	}
	if r.compress {
		if a.extensions = acceptDeflate(asked[extensionsField]); a.extensions != "" {
			a.server = r.deflating
		}
	}
	return a
}

// fields yields those of the response.
func (a agreement) fields(yield func(name, value string) bool) {
	for _, field := range [...][2]string{
		{"Upgrade", "websocket"}, {"Connection", "Upgrade"}, {acceptField, a.accept},
		{protocolField, a.subprotocol}, {extensionsField, a.extensions},
	} {
		if field[1] != "" && !yield(field[0], field[1]) {
			return
		}
	}
}

func (a agreement) note(c *hsha.Conn) {
	if a.subprotocol != "" {
		*hsha.State[subprotocol](c) = subprotocol(a.subprotocol)
	}
}

const keyBytes, keyLength = 16, 24

func validKey(key string) bool {
	var decoded [keyLength]byte
	if len(key) != keyLength {
		return false
	}
	size, err := base64.StdEncoding.Decode(decoded[:], []byte(key))
	return err == nil && size == keyBytes
}

func acceptFor(key string) string {
	const guid = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
	var text [keyLength + len(guid)]byte
	sum := sha1.Sum(append(append(text[:0], key...), guid...))
	return base64.StdEncoding.EncodeToString(sum[:])
}

func (r *route) chooseSubprotocol(fields []string) string {
	for _, ours := range r.subprotocols {
		for offered := range elements(fields) {
			if offered == ours {
				return ours
			}
		}
	}
	return ""
}

// elements yields the parts of fields that are lists. Even a quoted parameter is a token here, and holds no comma.
func elements(fields []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, field := range fields {
			for element := range strings.SplitSeq(field, ",") {
				if !yield(strings.TrimSpace(element)) {
					return
				}
			}
		}
	}
}
