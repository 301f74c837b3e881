package upstreams

import (
	"hash/maphash"
	"sync"
)

var seed = maphash.MakeSeed()

// suspects are the URLs of an upstream's latest failures. Hits never reach a
// breaker, so one broken URL in demand can be nearly all that it sees.
type suspects struct {
	mu sync.Mutex
	// latest holds at most limit hashes, oldest first, and counts tallies them.
	latest []uint64
	counts map[uint64]int
	limit  int
}

// note records a failure. One more for the same URL is no news while the
// breaker is open, and must not crowd out the evidence that opened it.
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

// clears reports whether the failures are those of a few URLs, and url is not one.
func (s *suspects) clears(url string) bool {
	hash := maphash.String(seed, url)
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.counts) <= s.limit/2 && s.counts[hash] == 0
}
