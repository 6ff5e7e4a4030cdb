package handler

import (
	"slices"

	"github.com/hsha-go/hsha/internal/fault"
)

// former is a connection's earlier protocols, which must hear of its end too.
type former []*Protocol

// SetEndpoint is for the reactor, while no job is out.
func (c *Conn) SetEndpoint(e *Endpoint) {
	if old := c.endpoint.Swap(e).Protocol; old.OnClose != nil && old != e.Protocol {
		if earlier := State[former](c); !slices.Contains(*earlier, old) {
			*earlier = append(*earlier, old)
		}
	}
}

// runOnClose calls the OnClose of each protocol that the connection has had, the latest first.
func (r *Runner) runOnClose(cause error) {
	c, earlier := r.conn, findState[former](r.conn)
	if r.protocol.OnClose != nil {
		r.protocol.OnClose(c, cause)
	}
	if earlier == nil {
		return
	}
	rest := slices.DeleteFunc(*earlier, func(p *Protocol) bool { return p == r.protocol })
	run := func() {
		for _, p := range slices.Backward(rest) {
			p.OnClose(c, cause)
		}
	}
	if r.protocol.Inline && slices.ContainsFunc(rest, func(p *Protocol) bool { return !p.Inline }) {
		c.runAside(run)
	} else {
		run()
	}
}

// runAside runs a hook that may block, for a connection whose jobs run on the reactor. A stop waits for it.
func (c *Conn) runAside(hook func()) {
	c.endpoint.Load().Host.Tasks.Go(func() {
		defer func() {
			if value := recover(); value != nil {
				c.report(fault.NewPanicError(value), true)
			}
		}()
		hook()
	})
}
