package cache

import (
	"math/rand/v2"
	"runtime"
	"sync/atomic"
)

// front answers lookups without a lock or a write, so that cores do not contend
// for a hot entry. An entry has two slots, and is in one only while its shard holds it.
type front []atomic.Pointer[Entry]

func (f front) slots(hash uint64) (first, second *atomic.Pointer[Entry]) {
	i := hash & uint64(len(f)-1)
	return &f[i], &f[i^1]
}

func (f front) get(hash uint64) *Entry {
	first, second := f.slots(hash)
	if e := first.Load(); e != nil && e.hash == hash {
		return e
	}
	if e := second.Load(); e != nil && e.hash == hash {
		return e
	}
	return nil
}

func (f front) put(e *Entry) {
	first, second := f.slots(e.hash)
	if f.get(e.hash) != e && !first.CompareAndSwap(nil, e) && !second.CompareAndSwap(nil, e) {
		[2]*atomic.Pointer[Entry]{first, second}[rand.IntN(2)].Store(e)
	}
}

func (f front) remove(e *Entry) {
	first, second := f.slots(e.hash)
	first.CompareAndSwap(e, nil)
	second.CompareAndSwap(e, nil)
}

// Get returns what is kept under key, fresh or not: an outdated value still
// has its validators and its links. Get does not keep key.Name.
func Get[V Value](c *Cache, key Key) (value V, ok bool) {
	value, ok = c.get(key, c.hash(key)).(V)
	return value, ok
}

func (c *Cache) get(key Key, hash uint64) Value {
	e := c.front.get(hash)
	if e == nil {
		e = c.find(hash)
	}
	if e == nil || e.key != key {
		return nil
	}
	if !e.used.Load() {
		e.used.Store(true)
	}
	return e.value
}

// AtOnce is how many keys GetAll takes.
const AtOnce = 32

// GetAll is Get for each key, with the zero V for one that is not kept. In a
// large cache a lookup is mostly waiting for memory, and short loops over all
// the keys let the processor wait for many at once.
func GetAll[V Value](c *Cache, keys []Key, values []V) {
	var hashes [AtOnce]uint64
	var entries [AtOnce]*Entry
	var loaded int64
	for _, key := range keys {
		if key.Name != "" {
			loaded += int64(key.Name[0])
		}
	}
	for i := range keys {
		hashes[i] = c.hash(keys[i])
	}
	for i := range keys {
		first, _ := c.front.slots(hashes[i])
		entries[i] = first.Load()
	}
	for _, e := range entries[:len(keys)] {
		if e != nil {
			loaded += int64(e.hash+e.checked.Load()) + e.Validity.expires.mono + e.Validity.lease.sent.wall
		}
	}
	runtime.KeepAlive(loaded)
	for i := range keys {
		values[i], _ = c.get(keys[i], hashes[i]).(V)
	}
}

// maxSample bounds the values that one call of Next looks at.
const maxSample = 1 << 14

// Next walks round a sample of the kept values of one type and returns the
// first after cursor that wanted accepts. In a large cache it gives up part of
// the way round. It does not count as a use.
func Next[V Value](c *Cache, cursor *int, wanted func(V) bool) (value V, ok bool) {
	for slots, values := 0, 0; slots < len(c.front) && values < maxSample; slots++ {
		*cursor = (*cursor + 1) % len(c.front)
		if e := c.front[*cursor].Load(); e != nil {
			values++
			if found, ok := e.value.(V); ok && wanted(found) {
				return found, true
			}
		}
	}
	return value, false
}
