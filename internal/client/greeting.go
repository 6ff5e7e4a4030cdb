package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
)

var errGreetingExited = errors.New("the greeting ended its goroutine")

// unasked is the frames that a back end has sent by itself, such as a banner, until the greeting reads them.
type unasked struct {
	frames [][]byte
	size   int // of all that have come
}

func (u *unasked) unread() error {
	if len(u.frames) == 0 {
		return nil
	}
	return fmt.Errorf("%w, and that the greeting did not read with call(nil): %.80q", ErrUnasked, u.frames[0])
}

func (w *wire) greet(ctx context.Context) (err error) {
	l := w.link
	defer l.containPanic(&err)
	return l.config.Greeting(ctx, func(request []byte) ([]byte, error) {
		if request == nil {
			return w.listen(ctx)
		}
		return l.call(ctx, request, nil, w)
	})
}

func (w *wire) isReady() bool {
	w.link.mu.Lock()
	defer w.link.mu.Unlock()
	return w.ready
}

// keepForGreeting reports whether the frame may still be read.
func (w *wire) keepForGreeting(frame []byte) bool {
	l, u := w.link, &w.unasked
	if w.ready || l.config.Greeting == nil || u.size >= l.config.Protocol.MaxFrame {
		return false
	}
	u.frames, u.size = append(u.frames, bytes.Clone(frame)), u.size+len(frame)+callOverhead
	l.noteChange()
	return true
}

// listen waits for a frame that answers no request.
func (w *wire) listen(ctx context.Context) (frame []byte, err error) {
	l, u := w.link, &w.unasked
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(u.frames) == 0 {
		if err = w.cause; err == nil {
			err = l.awaitChange(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
	frame, u.frames = u.frames[0], u.frames[1:]
	return frame, nil
}
