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
	asks := httpguts.HeaderValuesContainsToken(request.Header["Upgrade"], "websocket")
	if !asks && r.fallback != nil {
		r.fallback.ServeHTTP(w, request)
		return
	}
	if status, reason := r.judge(w.Header(), request, asks); status != 0 {
		http.Error(w, reason, status)
		return
	}
	if err := r.accept(w, request); err != nil {
		for _, field := range []string{"Upgrade", "Connection", acceptField, protocolField, extensionsField} {
			delete(w.Header(), field)
		}
		http.Error(w, "cannot switch to WebSocket: "+err.Error(), http.StatusInternalServerError)
	}
}

// judge returns the status and text of a refusal, whose fields it sets, or 0.
func (r *route) judge(answer http.Header, request *http.Request, asks bool) (status int, reason string) {
	asked := request.Header
	switch {
	case !asks || !slices.Equal(asked[versionField], []string{version}):
		answer["Upgrade"], answer["Connection"] = []string{"websocket"}, []string{"Upgrade"}
		answer[versionField] = []string{version}
		return http.StatusUpgradeRequired, "this address speaks WebSocket, version " + version
	case request.Method != http.MethodGet:
		answer.Set("Allow", http.MethodGet)
		return http.StatusMethodNotAllowed, "a WebSocket handshake must be a GET"
	case request.ProtoMajor != 1 || request.ProtoMinor < 1:
		return http.StatusBadRequest, "a WebSocket handshake must be HTTP/1.1"
	case !httpguts.HeaderValuesContainsToken(asked["Connection"], "upgrade"):
		return http.StatusBadRequest, "the Connection field lacks Upgrade: a proxy may have dropped it"
	case request.ContentLength != 0:
		return http.StatusBadRequest, "a WebSocket handshake has no body"
	case len(asked[keyField]) != 1 || !validKey(asked[keyField][0]):
		return http.StatusBadRequest, "Sec-WebSocket-Key must be 16 bytes in base64"
	case !r.origins.allow(request):
		return http.StatusForbidden, "pages of this origin may not connect"
	}
	return 0, ""
}

func (r *route) accept(w http.ResponseWriter, request *http.Request) error {
	answer, to := w.Header(), r.plain
	answer["Upgrade"], answer["Connection"] = []string{"websocket"}, []string{"Upgrade"}
	answer[acceptField] = []string{acceptFor(request.Header[keyField][0])}
	chosen := r.chooseSubprotocol(request.Header[protocolField])
	if chosen != "" {
		answer[protocolField] = []string{chosen}
	}
	if r.compress {
		if terms := acceptDeflate(request.Header[extensionsField]); terms != "" {
			answer[extensionsField], to = []string{terms}, r.deflating
		}
	}
	c, err := httpd.Switch(w, request, to)
	if err != nil {
		return err
	}
	if chosen != "" {
		*hsha.State[subprotocol](c) = subprotocol(chosen)
	}
	if r.keepsValues {
		c.SetValues(request.Context())
	}
	return nil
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
