package session

import "sync"

// mostFree bounds what a reactor keeps for good after a burst.
const mostFree = 1024

// A freeList recycles the records that every request needs. Only one reactor uses it, so it beats a sync.Pool.
type freeList[T any] struct {
	idle     []*T
	overflow sync.Pool
}

func (l *freeList[T]) get() *T {
	if last := len(l.idle) - 1; last >= 0 {
		v := l.idle[last]
		l.idle[last], l.idle = nil, l.idle[:last]
		return v
	}
	if v, ok := l.overflow.Get().(*T); ok {
		return v
	}
	return new(T)
}

func (l *freeList[T]) put(v *T) {
	if len(l.idle) < mostFree {
		l.idle = append(l.idle, v)
	} else {
		l.overflow.Put(v)
	}
}
