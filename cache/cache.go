// Package cache keeps values under one byte budget and knows when each stops
// being true. It knows nothing of HTTP or Kafka.
//
// A value is fetched under a [Watch] on some subjects, such as its URL. An
// eviction names a subject and costs the same however much was built on it:
// entries find out when they are next checked.
package cache

import (
	"hash/maphash"
	"math/bits"
	"sync/atomic"
	"time"
)

const shardCount = 64

// Options configure a Cache.
type Options struct {
	// Size is the budget in bytes, indexes included. Zero keeps nothing.
	Size int64
	// MaxLag is how long a proof, or without one a fetch, vouches for a
	// notified entry.
	MaxLag time.Duration
	// Local means that every notification reaches Evict directly, so there is
	// no log to fall behind and the lease never lapses.
	Local bool
}

// Cache is safe for concurrent use.
type Cache struct {
	options Options
	seed    maphash.Seed
	front   front
	// recent has every eviction, and deletions those that were one.
	recent, deletions recent
	// seenKeys holds marks of the keys that Repeats has been asked about.
	seenKeys []atomic.Uint32

	// Hits read the fields above, epoch and doubts; the padding keeps the counters
	// that misses write off their cache lines.
	_ [64]byte
	// epoch rises after any subject changes. An entry checked at this epoch
	// need not look at its subjects again.
	epoch  atomic.Uint64
	doubts doubts
	_      [64]byte

	shards   [shardCount]shard
	subjects [shardCount]subjectShard

	used, probation atomic.Int64
	entries         atomic.Int64
	dropped         atomic.Uint64
	hand            atomic.Uint64
}

// New returns an empty cache.
func New(options Options) *Cache {
	c := &Cache{
		options:  options,
		seed:     maphash.MakeSeed(),
		front:    make(front, tableSlots(options.Size/512, 1<<22)),
		seenKeys: make([]atomic.Uint32, tableSlots(options.Size/4096, 1<<16)),
		recent:   make(recent, tableSlots(options.Size/1024, 1<<18)),

		deletions: make(recent, tableSlots(options.Size/8192, 1<<15)),
	}
	c.used.Store(int64(8*len(c.front) + 8*len(c.recent) + 8*len(c.deletions) + 4*len(c.seenKeys)))
	for i := range c.shards {
		c.shards[i] = newShard()
		c.subjects[i].byName = map[string]*subject{}
	}
	c.doubts.list.Store(&doubtList{})
	return c
}

// tableSlots rounds want down to a power of two between 256 and most.
func tableSlots(want, most int64) int {
	return 1 << (bits.Len64(uint64(min(max(want, 256), most))) - 1)
}

// Key names an entry. Keys are compared whole, never by hash alone.
type Key struct {
	Space Space
	Name  string
}

// Space separates the names of one kind of value from all others.
type Space uint64

var lastSpace atomic.Uint64

// NewSpace returns a space that nothing has used.
func NewSpace() Space { return Space(lastSpace.Add(1 << 16)) }

// Sub returns one of the spaces reserved with s.
func (s Space) Sub(i uint16) Space { return s + Space(i) }

func (c *Cache) hash(key Key) uint64 {
	const golden = 0x9e3779b97f4a7c15
	high, low := bits.Mul64(uint64(key.Space), golden)
	return maphash.String(c.seed, key.Name) ^ high ^ low
}

// Stats describe the cache at one moment.
type Stats struct {
	Size, Used, Entries int64
	// Dropped counts the entries pushed out to make room.
	Dropped uint64
}

// Stats returns the current figures.
func (c *Cache) Stats() Stats {
	return Stats{
		Size:    c.options.Size,
		Used:    c.used.Load(),
		Entries: c.entries.Load(),
		Dropped: c.dropped.Load(),
	}
}

// MaxLag returns the bound that the cache was built with.
func (c *Cache) MaxLag() time.Duration { return c.options.MaxLag }

// Purge drops every entry and revokes every fetch in flight.
func (c *Cache) Purge() {
	c.eachSubject(func(sub *subject) { sub.deleted = sub.generation.Add(1) })
	c.epoch.Add(1)
	for i := range c.shards {
		c.clear(&c.shards[i])
	}
}
