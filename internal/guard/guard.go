// Package guard runs user code on a reactor.
package guard

// A Runner recovers its own panics, but may end its goroutine with runtime.Goexit.
type Runner interface{ Run() }

// A Guard belongs to one reactor. After a Goexit, a reactor goes on with a new goroutine, unless its poller is tied
// to its thread. Then it can only go on inside the goroutine that is exiting, on a stack that never unwinds, and so
// the guard lets that happen just once.
type Guard struct {
	// Tied says that the reactor cannot change its thread.
	Tied    bool
	running bool
}

// Run calls r and waits for it.
func (g *Guard) Run(r Runner) {
	if !g.running { // else an earlier call has never returned
		g.running = g.Tied
		r.Run()
		g.running = false
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		r.Run()
	}()
	<-done
}
