package sys

// With the allocator's header, a page of one, two or three words an entry just fits a size class.
const perPage = 1023

// A Table has an entry for each descriptor, or other small number. It grows by pages, since copying it would triple
// what it costs each connection. The zero value is ready.
type Table[T any] struct{ pages []*[perPage]T }

// At returns an entry, which is zero until it is set and never moves.
func (t *Table[T]) At(index int) *T {
	if entry := t.Find(index); entry != nil {
		return entry
	}
	page := index / perPage
	t.pages = append(t.pages, make([]*[perPage]T, max(page+1-len(t.pages), 0))...)
	t.pages[page] = new([perPage]T)
	return t.Find(index)
}

// Find is At without growing. It may return nil for an entry that was never asked for.
func (t *Table[T]) Find(index int) *T {
	if page := uint(index) / perPage; page < uint(len(t.pages)) && t.pages[page] != nil {
		return &t.pages[page][uint(index)%perPage]
	}
	return nil
}

// All visits each entry that has been set, among zero ones.
func (t *Table[T]) All(yield func(*T) bool) {
	for _, page := range t.pages {
		for i := 0; page != nil && i < perPage; i++ {
			if !yield(&page[i]) {
				return
			}
		}
	}
}
