// Package upstreams gets one representation from a configured service: it
// decides which URLs may be called, calls them within limits, and keeps the
// answers for as long as HTTP or notifications allow.
package upstreams

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/internal/uri"
)

// Set is the upstreams of one config. It is safe for concurrent use.
type Set struct {
	options   SetOptions
	cache     *cache.Cache
	upstreams []*Upstream
	prefixes  []prefix
	// addresses differs whenever prefixes does.
	addresses string
	forwarded []Forwarded
	*persistent
}

// persistent is the state that outlives a reload.
type persistent struct {
	fills    *cache.Fills[outcome]
	inFlight atomic.Int64
	refresh  refreshQueue
	findings findings
	// unshared has the policy keys whose last answer could serve only its own
	// request. Joining a fetch of one would mean waiting twice.
	unshared keyMarks
	// badIDs has the batch elements that made a lookup fail. They are asked for alone.
	badIDs keyMarks
	// failingLookups has the batch paths whose last failure was not one id's fault.
	failingLookups keyMarks
}

// Upstream is one configured service.
type Upstream struct {
	Options
	// Index is its position in [Set.All].
	Index uint16
	// Varies has a bit for each of [Set.Forwarded] that it receives.
	Varies uint64
	// Lease is the proof that its notifications are being applied. It outlives a reload.
	Lease *cache.Lease

	// host starts the names of its subjects; base is its escaped base path.
	origin, host, base string
	// configured is when it got these options. Events before that may not have matched it.
	configured cache.Instant
	*client
}

// Forwarded is a client header that some upstream receives.
type Forwarded struct {
	Name       string
	Credential bool
}

// MaxForwarded is how many different headers a config may forward.
const MaxForwarded = 64

// NewSet returns the upstreams of options. Those that previous, which may be
// nil, has unchanged keep their connections, breaker and cached documents.
func NewSet(options SetOptions, previous *Set) (*Set, error) {
	s := &Set{options: options, cache: options.Cache}
	if previous != nil {
		s.persistent = previous.persistent
	} else {
		s.persistent = &persistent{fills: cache.NewFills[outcome](options.Cache)}
		s.findings.tallies = map[string]auditTally{}
		s.refresh.due, s.refresh.wake = map[cache.Key]queued{}, make(chan struct{}, 1)
	}
	for i, o := range options.Upstreams {
		u := &Upstream{
			Options: o, Index: uint16(i),
			origin: o.URL.Scheme + "://" + o.URL.Host, host: uri.Host(o.URL), base: o.URL.EscapedPath(),
		}
		old := previous.Named(o.Name)
		if old != nil {
			u.Lease = old.Lease
		} else if s.cache != nil {
			u.Lease = s.cache.NewLease()
		}
		if old != nil && old.Fingerprint == o.Fingerprint {
			u.client, u.configured = old.client, old.configured
		} else {
			u.configured = cache.Now()
			u.client = newClient(o, options.Logger)
		}
		for _, name := range o.Forward {
			u.Varies |= s.forward(name, slices.Contains(o.Credentials, name))
		}
		s.upstreams = append(s.upstreams, u)
		s.addPrefixes(u)
	}
	if len(s.forwarded) > MaxForwarded {
		return nil, fmt.Errorf("the upstreams forward %d different headers; the limit is %d", len(s.forwarded), MaxForwarded)
	}
	return s, nil
}

// forward returns the header's bit. A credential to one upstream is one to all.
func (s *Set) forward(name string, credential bool) uint64 {
	i := slices.IndexFunc(s.forwarded, func(f Forwarded) bool { return f.Name == name })
	if i < 0 {
		i, s.forwarded = len(s.forwarded), append(s.forwarded, Forwarded{Name: name})
	}
	s.forwarded[i].Credential = s.forwarded[i].Credential || credential
	return 1 << i
}

// All returns the upstreams in the config's order.
func (s *Set) All() []*Upstream { return s.upstreams }

// Forwarded returns every header that some upstream receives.
func (s *Set) Forwarded() []Forwarded { return s.forwarded }

// LeasesHeld reports whether every upstream has its lease.
func (s *Set) LeasesHeld() bool {
	return !slices.ContainsFunc(s.upstreams, func(u *Upstream) bool { return !u.Lease.Held(cache.Now()) })
}

// Named returns the upstream with that name, or nil.
func (s *Set) Named(name string) *Upstream {
	if s == nil {
		return nil
	}
	for _, u := range s.upstreams {
		if u.Name == name {
			return u
		}
	}
	return nil
}

// Close ends what next, which may be nil, did not take over. Call it once next is in force.
func (s *Set) Close(next *Set) {
	for _, u := range s.upstreams {
		if heir := next.Named(u.Name); heir == nil || heir.client != u.client {
			u.close()
		}
	}
	if next != nil && next.addresses != s.addresses {
		s.cache.Evict(foreignSubject, false, cache.Now())
	}
}
