package session

// mostFree bounds what a reactor keeps for good after a burst.
const mostFree = 1024

// A freeList recycles the records that every request needs. Only one reactor uses it, so it beats a sync.Pool.
type freeList[T any] struct{ idle []*T }

func (l *freeList[T]) get() *T {
	last := len(l.idle) - 1
	if last < 0 {
		return new(T)
	}
	v := l.idle[last]
	l.idle[last], l.idle = nil, l.idle[:last]
	return v
}

func (l *freeList[T]) put(v *T) {
	if len(l.idle) < mostFree {
		l.idle = append(l.idle, v)
	}
}
