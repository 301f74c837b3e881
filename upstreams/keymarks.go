package upstreams

import (
	"hash/maphash"
	"sync/atomic"

	"github.com/portico-bff/portico/cache"
)

// keyMarks is a set of keys in fixed memory. It forgets one whose slot another takes.
type keyMarks [4096]atomic.Uint64

func (m *keyMarks) slot(key cache.Key) (*atomic.Uint64, uint64) {
	hash := maphash.Comparable(seed, key)
	return &m[hash%uint64(len(m))], hash
}

func (m *keyMarks) has(key cache.Key) bool {
	slot, hash := m.slot(key)
	return slot.Load() == hash
}

func (m *keyMarks) set(key cache.Key, marked bool) {
	if slot, hash := m.slot(key); marked {
		slot.Store(hash)
	} else if slot.Load() == hash {
		slot.Store(0)
	}
}
