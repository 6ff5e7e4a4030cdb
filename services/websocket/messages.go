package websocket

import (
	"context"
	"errors"
	"math"
	"reflect"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/hsha-go/hsha"
)

// messages stands between the framing and the application, which sees only whole, plain messages.
type messages struct {
	app       *hsha.Server
	heartbeat time.Duration
	inflation inflation
}

// newMessageServers returns the servers that connections are switched to, without and with compression. They are two
// so that a broadcast is framed once for each.
func newMessageServers(app *hsha.Server, o Options) (plain, deflating *hsha.Server, err error) {
	app = settingsOf(app)
	if app.Prepare != nil {
		if err := app.Prepare(app); err != nil {
			return nil, nil, err
		}
	}
	limits, err := app.Limits.Resolved()
	switch {
	case err != nil:
		return nil, nil, err
	case app.Handler == nil:
		return nil, nil, errors.New("websocket: the server's Handler is nil")
	case o.Heartbeat < 0 || o.Heartbeat > 0 && o.Heartbeat < time.Millisecond:
		return nil, nil, errors.New("websocket: Options.Heartbeat must be 0, or a millisecond or more")
	}
	if app.OnShutdown != nil {
		app.OnShutdown = sync.OnceFunc(app.OnShutdown)
	}
	m := &messages{app: app, heartbeat: o.Heartbeat, inflation: inflationFor(limits)}
	pushes := Text
	if o.BinaryPushes {
		pushes = Binary
	}
	return m.server(&framing{pushes: pushes}), m.server(&framing{pushes: pushes, deflate: true}), nil
}

// inflationFor gives large inflated messages a quarter as much memory as the server has.
func inflationFor(limits hsha.Limits) inflation {
	largest, memory := math.MaxInt32, math.MaxInt
	if limits.MaxMemory != hsha.Off {
		memory = limits.MaxMemory / 4
	}
	if limits.MaxFrame != hsha.Off {
		largest = limits.MaxFrame
	}
	largest = min(largest, memory)
	return inflation{largest: largest, places: make(chan struct{}, memory/largest)}
}

// settingsOf copies a server's exported fields, whichever they are, and not the state of one that is serving.
func settingsOf(s *hsha.Server) *hsha.Server {
	settings := new(hsha.Server)
	for field, value := range reflect.ValueOf(s).Elem().Fields() {
		if field.IsExported() {
			reflect.ValueOf(settings).Elem().FieldByIndex(field.Index).Set(value)
		}
	}
	return settings
}

func (m *messages) server(f *framing) *hsha.Server {
	s := settingsOf(m.app)
	s.Codec, s.Handler, s.OnError, s.OnFarewell = f, m.handle, m.answerFailure, farewell
	s.Prepare, s.Host = nil, nil
	if m.heartbeat > 0 {
		s.OnOpen = m.open
	}
	if m.heartbeat > 0 || s.OnClose != nil {
		s.OnClose = m.closed
	}
	return s
}

func (m *messages) handle(ctx context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
	first, payload := request[0], request[1:]
	switch {
	case first&(controlBit|compressedBit) == 0:
		return m.app.Handler(ctx, c, payload, reply)
	case first&controlBit != 0:
		return answerControl(c, first, payload, reply), nil
	}
	i, err := m.inflation.inflate(ctx, payload)
	defer i.release()
	if err == nil && first&opcodeBits == opText && !utf8.Valid(i.message) {
		err = errText
	}
	if fault, ok := errors.AsType[*CloseError](err); ok {
		closeWith(c, fault)
		return nil, hsha.ErrClose
	} else if err != nil {
		return nil, err
	}
	answer, err := m.app.Handler(ctx, c, i.message, reply)
	return outliving(answer, reply), err
}

// outliving moves an answer into the reply's buffer, since it may be a part of an inflated message that is about to
// be released.
func outliving(answer, reply []byte) []byte {
	if answer == nil {
		return nil
	}
	return append(reply, answer...)
}

func answerControl(c *hsha.Conn, first byte, payload, reply []byte) []byte {
	switch first & opcodeBits {
	case opPing:
		return append(reply, payload...)
	case opClose:
		closeWith(c, parseClose(payload))
	}
	return nil
}

// expired keeps OnError, which must not block, from waiting for a place to inflate in.
var expired = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// answerFailure is the server's OnError. The farewell answers what the framing has refused.
func (m *messages) answerFailure(c *hsha.Conn, failure error, request, reply []byte) ([]byte, bool) {
	if len(request) == 0 {
		return nil, false
	}
	first, payload := request[0], request[1:]
	switch {
	case first&controlBit != 0: // shed, though answering costs no more than refusing
		return answerControl(c, first, payload, reply), true
	case m.app.OnError == nil:
		return nil, false
	case first&compressedBit == 0:
		return m.app.OnError(c, failure, payload, reply)
	}
	i, err := m.inflation.inflate(expired, payload)
	defer i.release()
	if payload = i.message; err != nil {
		payload = nil
	}
	answer, stayOpen := m.app.OnError(c, failure, payload, reply)
	return outliving(answer, reply), stayOpen
}

func (m *messages) open(ctx context.Context, c *hsha.Conn) error {
	if hsha.State[pinger](c).start(c, m.heartbeat); m.app.OnOpen == nil {
		return nil
	}
	return m.app.OnOpen(ctx, c)
}

func (m *messages) closed(c *hsha.Conn, cause error) {
	if m.heartbeat > 0 {
		hsha.State[pinger](c).stop()
	}
	if m.app.OnClose != nil {
		m.app.OnClose(c, causeOf(c, cause))
	}
}
