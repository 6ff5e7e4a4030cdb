package workers

import (
	"errors"

	"github.com/hsha-go/hsha/session"
)

// An outcome turns what a handler returned into a reply to send and a verdict on the connection.
type outcome struct {
	conn             Conn
	request, scratch []byte
	// begun says that some reply has gone out already, or the connection has closed, so an error reply cannot follow.
	begun bool
}

// deliver sets the verdict if the connection must close. It does so through a pointer because the user's OnError or
// codec may end the goroutine.
func (o outcome) deliver(reply []byte, err error, verdict *error, frame func([]byte) error) {
	service, returned := o.conn.Service(), false
	send := func(reply []byte) error {
		if reply == nil {
			return nil
		}
		return frame(reply)
	}
	defer func() {
		if !returned {
			*verdict = session.NewPanicError(recover())
			service.OnFailure(o.conn, *verdict)
		}
	}()
	if err == nil || errors.Is(err, session.ErrClose) {
		*verdict, err = err, send(reply)
	}
	if err != nil {
		service.OnFailure(o.conn, err)
		if !o.answer(err, send) {
			*verdict = err
		}
	}
	returned = true
}

func (o outcome) answer(failure error, send func([]byte) error) (stayOpen bool) {
	service := o.conn.Service()
	if service.OnError == nil || o.begun {
		return false
	}
	reply, stayOpen := service.OnError(o.conn, failure, o.request, o.scratch)
	if err := send(reply); err != nil {
		service.OnFailure(o.conn, err)
		return false
	}
	return stayOpen
}
