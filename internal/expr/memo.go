package expr

import (
	"hash/maphash"
	"strings"
	"sync/atomic"
)

// memo remembers what was computed from a pair of short texts, which may come from users.
// It has a fixed number of slots. It is not an LRU because every page reads it many times,
// and an LRU takes a lock for each read.
type memo[T any] struct {
	slots [512][2]atomic.Pointer[memoEntry[T]] // the newer entry first
}

type memoEntry[T any] struct {
	a, b  string
	value T
}

var memoSeed = maphash.MakeSeed()

// get returns compute(a, b). compute is given copies, which it may keep.
func (m *memo[T]) get(a, b string, compute func(a, b string) T) T {
	hash := maphash.String(memoSeed, a)
	for i := range len(b) {
		hash = hash*31 + uint64(b[i])
	}
	pair := &m.slots[hash%uint64(len(m.slots))]
	for i := range pair {
		if entry := pair[i].Load(); entry != nil && entry.a == a && entry.b == b {
			return entry.value
		}
	}
	entry := &memoEntry[T]{a: strings.Clone(a), b: strings.Clone(b)}
	entry.value = compute(entry.a, entry.b)
	pair[1].Store(pair[0].Swap(entry))
	return entry.value
}
