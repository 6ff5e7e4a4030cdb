package driver

import "reflect"

// MultishotRoom is multishotRoom.
const MultishotRoom = multishotRoom

// A RingProbe lets the tests that run a whole server look into its io_uring driver.
type RingProbe struct{ d *ringDriver }

// ProbeRing takes a started *hsha.Server, which this package cannot name.
func ProbeRing(server any) RingProbe {
	engine := reflect.ValueOf(server).Elem().FieldByName("engine").Elem()
	d := engine.FieldByName("reactors").Index(0).Elem().FieldByName("driver").Elem()
	if d.Type() != reflect.TypeFor[*ringDriver]() {
		panic("the server's driver is a " + d.Type().String())
	}
	return RingProbe{(*ringDriver)(d.UnsafePointer())}
}

// Post runs f on the reactor.
func (p RingProbe) Post(f func()) { p.d.loop.Post(f) }

func (p RingProbe) ask(f func() int) int {
	answer := make(chan int)
	p.Post(func() { answer <- f() })
	return <-answer
}

// Receiving counts the connections that have a multishot receive.
func (p RingProbe) Receiving() int {
	return p.ask(func() (count int) {
		for s := range p.d.sockets.All {
			if s.conn != nil && s.intake == receiving {
				count++
			}
		}
		return count
	})
}

// Early counts the connections that the kernel has accepted past the limit.
func (p RingProbe) Early() int {
	return p.ask(func() (count int) {
		for _, l := range p.d.listeners {
			count += l.early.Len()
		}
		return count
	})
}

// ForgetReceiveLimit makes the driver act as on a kernel that has none.
func (p RingProbe) ForgetReceiveLimit() { p.ask(func() int { p.d.receiveLimit = 0; return 0 }) }

// Tight reports whether memory is.
func (p RingProbe) Tight() bool { return p.d.budget.Tight() }
