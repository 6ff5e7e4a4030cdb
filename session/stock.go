package session

// mostStocked bounds what a reactor keeps for good after a burst.
const mostStocked = 1024

// A stock recycles the records that every request needs. Only one reactor uses it, so it is cheaper than a sync.Pool.
type stock[T any] struct{ idle []*T }

func (s *stock[T]) get() *T {
	last := len(s.idle) - 1
	if last < 0 {
		return new(T)
	}
	v := s.idle[last]
	s.idle[last], s.idle = nil, s.idle[:last]
	return v
}

func (s *stock[T]) put(v *T) {
	if len(s.idle) < mostStocked {
		s.idle = append(s.idle, v)
	}
}
