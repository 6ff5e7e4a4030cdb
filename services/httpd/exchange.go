package httpd

import (
	"net/http"
	"runtime/debug"
	"sync"
	"time"

	"github.com/hsha-go/hsha"
)

// An exchange is one request and its response, in one allocation. It just fits a size class.
type exchange struct {
	ctx      requestContext
	storage  requestStorage
	response response
}

// serve runs the handler and gives the job's result.
func (x *exchange) serve(request *http.Request, upgrades bool) (out []byte, err error) {
	service, conn := x.ctx.service, x.ctx.conn
	if upgrades {
		ctx := newUpgradeContext(&x.ctx)
		defer ctx.release()
		*request = *request.WithContext(ctx)
	}
	request.RemoteAddr, request.TLS = remoteAddr(conn), conn.TLS()
	var start time.Time
	if service.observe != nil {
		start = time.Now()
	}
	returned := false
	defer func() {
		defer x.release(request, start)
		if !returned {
			out, err = x.survive(recover())
		}
	}()
	service.handle(&x.response, request)
	x.ctx.end()
	out, err = x.response.finish()
	returned = true
	return out, err
}

// survive ends the response of a handler that did not return. The server logs the failure and closes.
func (x *exchange) survive(cause any) ([]byte, error) {
	x.ctx.end()
	x.response.late.cancel()
	if cause == http.ErrAbortHandler { //nolint:errorlint // net/http compares so too.
		return x.response.abort()
	}
	x.response.fail()
	if cause != nil {
		panic(cause)
	}
	// This is runtime.Goexit, which goes on by itself, or panic(nil) under GODEBUG=panicnil=1, which recover has ended.
	return nil, &hsha.PanicError{Stack: debug.Stack()}
}

// release cuts off whatever the handler has kept from the worker's buffers, however the handler ended.
func (x *exchange) release(request *http.Request, start time.Time) {
	w := &x.response
	w.detach()
	if request.MultipartForm != nil {
		_ = request.MultipartForm.RemoveAll()
	}
	if observe := x.ctx.service.observe; observe != nil {
		if w.stage == hijacked && w.status == 0 {
			w.status = w.stream.Load().taken.status()
		}
		observe(Outcome{
			Conn: x.ctx.conn, Request: request, Status: w.status, Bytes: w.written, Duration: time.Since(start),
			Aborted: w.aborted, Hijacked: w.stage == hijacked,
		})
	}
}

// peer keeps a connection's address as text, which takes several allocations to make.
type peer struct {
	once    sync.Once
	address string
}

func remoteAddr(c *hsha.Conn) string {
	p := hsha.State[peer](c)
	p.once.Do(func() { p.address = c.RemoteAddr().String() })
	return p.address
}
