package upstreams

import (
	"hash/maphash"
	"sync"
)

var seed = maphash.MakeSeed()

// suspects are the URLs of an upstream's latest failures. Cache hits never reach the
// breaker, so one popular broken URL can make up nearly all the calls that it counts.
// Knowing which URLs failed lets calls to the others go on while it is open.
type suspects struct {
	mu sync.Mutex
	// latest holds at most limit hashes, oldest first, and counts tallies them.
	latest []uint64
	counts map[uint64]int
	limit  int
}

// note records a failure. While the breaker is open, repeats for one URL are
// skipped, so that they do not push out the failures that opened it.
func (s *suspects) note(url string, tripped bool) {
	hash := maphash.String(seed, url)
	s.mu.Lock()
	defer s.mu.Unlock()
	if tripped && s.counts[hash] > 0 {
		return
	}
	s.counts[hash]++
	if s.latest = append(s.latest, hash); len(s.latest) > s.limit {
		oldest := s.latest[0]
		s.latest = s.latest[1:]
		if s.counts[oldest]--; s.counts[oldest] == 0 {
			delete(s.counts, oldest)
		}
	}
}

// exempts reports whether the failures all come from a few URLs, and url is not one of them.
func (s *suspects) exempts(url string) bool {
	hash := maphash.String(seed, url)
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.counts) <= s.limit/2 && s.counts[hash] == 0
}
