package upstreams

import (
	"hash/maphash"
	"sync/atomic"

	"github.com/portico-bff/portico/cache"
)

// unshared remembers, in fixed memory, the keys whose last answer could serve
// only its own request. Joining a fetch of one would mean waiting twice.
type unshared [4096]atomic.Uint64

func (u *unshared) slot(key cache.Key) (*atomic.Uint64, uint64) {
	hash := maphash.Comparable(seed, key)
	return &u[hash%uint64(len(u))], hash
}

func (u *unshared) has(key cache.Key) bool {
	slot, hash := u.slot(key)
	return slot.Load() == hash
}

func (u *unshared) set(key cache.Key, unshareable bool) {
	if slot, hash := u.slot(key); unshareable {
		slot.Store(hash)
	} else if slot.Load() == hash {
		slot.Store(0)
	}
}
