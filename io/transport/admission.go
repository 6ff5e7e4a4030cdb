package transport

import (
	"cmp"
	"math"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/session"
)

// longestSilence is how old a connection that has never sent a byte must be to make way, unless the read timeout is
// shorter.
const longestSilence = 30 * time.Second

// admission counts an engine's connections against its limits. Any goroutine may use it.
type admission struct {
	maxConns, maxPerIP int
	open               atomic.Int64
	full               atomic.Bool // a listener waits for a connection to close
	// unread is the sum of the reactors' unreadCounts, and swamped says that it leaves no room for another connection.
	unread  atomic.Int64
	swamped atomic.Bool

	mu    sync.Mutex
	perIP map[netip.Addr]int
}

// room is how many more connections may open. When there is none, the next close resumes the listeners.
func (a *admission) room() int {
	if a.swamped.Load() {
		return 0 // the listener asks again for as long as connections wait
	}
	if room := a.maxConns - int(a.open.Load()); room > 0 {
		return room
	}
	a.full.Store(true)
	return a.maxConns - int(a.open.Load()) // one may have closed meanwhile
}

// addressKey is zero where there is no IP address. One IPv6 customer has a whole /64.
func addressKey(c *conn) netip.Addr {
	remote, _ := c.handle.RemoteAddr().(*net.TCPAddr)
	ip := remote.AddrPort().Addr().Unmap()
	if ip.Is6() {
		ip = netip.PrefixFrom(ip, 64).Masked().Addr()
	}
	return ip
}

// countAddress reports false if the connection is one too many from its address.
func (a *admission) countAddress(c *conn) bool {
	if a.maxPerIP == math.MaxInt {
		return true
	}
	key := addressKey(c)
	if layered := c.handle.Layered(); !key.IsValid() || layered != nil && layered.Remote == nil {
		return true // a unix socket, or a proxy's own health check
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.perIP[key] >= a.maxPerIP {
		return false
	}
	if a.perIP == nil {
		a.perIP = map[netip.Addr]int{}
	}
	a.perIP[key]++
	c.in |= inAddressCount
	return true
}

// uncount reports whether a listener was waiting for that.
func (a *admission) uncount(c *conn) bool {
	if c.in&inAddressCount != 0 {
		key := addressKey(c)
		a.mu.Lock()
		if a.perIP[key]--; a.perIP[key] == 0 {
			delete(a.perIP, key)
		}
		a.mu.Unlock()
	}
	a.open.Add(-1)
	return a.full.Load() && a.full.CompareAndSwap(true, false)
}

func (e *Engine) connClosed(c *conn) {
	if e.admission.uncount(c) {
		e.main().loop.Post(e.main().listeners.resume)
	}
}

// makeWay closes up to count connections for those that wait in a backlog: first the stalled, and then the oldest
// accepted ones that have never sent a byte. It goes from one reactor to the next.
func makeWay(reactors []*reactor, count int) {
	if len(reactors) == 0 || count == 0 {
		return
	}
	r := reactors[0]
	r.loop.Post(func() { makeWay(reactors[1:], r.closeSilent(r.closeStalled(count))) })
}

// closeStalled and closeSilent return how many more must go.
func (r *reactor) closeStalled(count int) int {
	for c := range r.conns.all() {
		if count > 0 && c.Stalled() > 0 {
			c.Evict()
			count--
		}
	}
	return count
}

func (r *reactor) closeSilent(count int) int {
	if count == 0 {
		return 0
	}
	var silent []*conn
	for c := range r.conns.all() {
		age := r.now() - time.Duration(c.openedAt+1)*time.Second
		if age >= min(c.endpoint.ReadTimeout, longestSilence) && c.session.Phase() <= session.Open &&
			c.endpoint.dial == nil && !c.session.Load().Heard {
			silent = append(silent, c)
		}
	}
	slices.SortFunc(silent, func(a, b *conn) int { return cmp.Compare(a.handle.ID(), b.handle.ID()) })
	for _, c := range silent {
		if count > 0 && c.unread() == 0 {
			c.abort(fault.ErrReadTimeout)
			count--
		}
	}
	return count
}
