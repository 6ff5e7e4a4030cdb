package handler

import (
	"errors"

	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/memory"
)

// An outcome turns what a handler returned into a reply to send and a verdict on the connection.
type outcome struct {
	// send frames a reply that is not nil.
	send func(reply []byte) error
	// answer has the failure answered, and reports whether the connection stays open. It is nil if that is too late.
	answer func(failure error) (stayOpen bool)
	// observe, if set, is told first what the handler returned.
	observe func(reply []byte, err error)
	// verdict is set if the connection must close. It is a pointer because the user's code may end the goroutine.
	verdict *error
}

// deliver takes the connection apart, since as a field it would have the compiler put the others on the heap.
func (o outcome) deliver(conn *Conn, reply []byte, err error) {
	returned := false
	defer func() {
		if !returned {
			panicked := fault.NewPanicError(recover())
			*o.verdict = panicked
			conn.report(panicked, true)
		}
	}()
	if o.observe != nil {
		o.observe(reply, err)
	}
	if err == nil || errors.Is(err, fault.ErrClose) {
		if *o.verdict, err = err, nil; reply != nil {
			err = o.send(reply)
		}
	}
	if err != nil && o.answer == nil {
		conn.report(err, true)
	}
	if err != nil && (o.answer == nil || !o.answer(err)) {
		*o.verdict = err
	}
	returned = true
}

func (c *Conn) report(failure error, closes bool) {
	c.endpoint.Load().Host.OnFailure(c, failure, closes)
}

// Report logs and counts a failure outside a job. All but a refusal are worth a warning.
func (c *Conn) Report(failure error) { c.report(failure, !errors.Is(failure, fault.ErrBusy)) }

// Budget is that of the connection's engine.
func (c *Conn) Budget() *memory.Budget { return c.endpoint.Load().Host.Budget }
