package upstreams

import (
	"iter"
	"net/url"
	"strings"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/internal/uri"
)

// Change is news about one URL.
type Change struct {
	URL string
	// Deleted keeps outdated copies from being served stale.
	Deleted bool
	// Groups are cache groups of the same upstream that changed too.
	Groups []string
	// Appended says that URL is a collection that only gained a member: the members it had are unchanged.
	Appended bool
}

// named yields each upstream that a URL may belong to, with the path below its
// base. The scheme and letter case are ignored, since evicting too much is safe.
func (s *Set) named(link string) iter.Seq2[*Upstream, string] {
	return func(yield func(*Upstream, string) bool) {
		u, err := url.Parse(uri.Escape(link))
		if err != nil {
			return
		}
		host, path := uri.Host(u), u.EscapedPath()
		for i := range s.prefixes {
			if p := &s.prefixes[i]; p.host == host {
				if rest, ok := p.below(path, true); ok && !yield(p.upstream, rest) {
					return
				}
			}
		}
	}
}

// Covers reports whether an event for the URL concerns any upstream.
func (s *Set) Covers(link string) bool {
	for range s.named(link) {
		return true
	}
	return false
}

// Evict outdates the URL under any query and in every variant, its parent
// collection, what lies below it or holds a copy of it, its cache groups, and
// what the upstream's rules add. It reports whether the URL belongs to an upstream.
func (s *Set) Evict(change Change) (matched bool) {
	now := cache.Now()
	evict := func(subject string, deleted bool) cache.Eviction {
		eviction := s.cache.Evict(subject, deleted, now)
		s.refresh.addUsed(eviction)
		return eviction
	}
	for u, rest := range s.named(change.URL) {
		matched = true
		path := u.base + rest
		subject := u.subject(path)
		// Groups do not cascade (RFC 9875 §2.2.1).
		own := evict(subject, change.Deleted)
		for _, group := range own.Related {
			evict(group, false)
		}
		if !own.Fetched && change.Groups == nil {
			// Only its answer would tell this replica which groups it is in.
			s.cache.Doubt(cache.Scope{Name: u.groupedSubject()})
		}
		if !change.Appended {
			evict(exactSubject(subject), change.Deleted)
		}
		evict(u.wholeSubject(), change.Deleted)
		// A collection may embed what was deleted.
		evict(u.subject(uri.Parent(path)), change.Deleted)
		for _, group := range change.Groups {
			evict(u.groupSubject(group), change.Deleted)
		}
		for i := range u.Evicts {
			rule := &u.Evicts[i]
			values, ok := rule.When.Lookup(rest)
			if !ok {
				values, ok = rule.When.Lookup(strings.ToLower(rest))
			}
			if !ok {
				continue
			}
			evict(u.ruleSubject(rule), change.Deleted)
			for _, place := range rule.Then {
				if also, err := place.Template.Expand(values); err == nil {
					other := s.Named(place.Upstream)
					evict(Target{Upstream: other, Path: other.base + also}.Subject(), change.Deleted)
					evict(other.wholeSubject(), change.Deleted)
				}
			}
		}
	}
	return matched
}

// rulesFor yields the rules, with their upstreams, that can evict target.
func (s *Set) rulesFor(target Target) iter.Seq2[*Upstream, *Rule] {
	path, _ := target.Reference()
	return func(yield func(*Upstream, *Rule) bool) {
		for _, u := range s.upstreams {
			for i := range u.Evicts {
				if u.Evicts[i].reaches(target.Upstream.Name, path) && !yield(u, &u.Evicts[i]) {
					return
				}
			}
		}
	}
}

func (r *Rule) reaches(upstream, path string) bool {
	for _, place := range r.Then {
		if place.Upstream != upstream {
			continue
		}
		start, _, templated := strings.Cut(place.Template.String(), "{")
		start, _, inQuery := strings.Cut(start, "?")
		start, path := strings.ToLower(uri.Canonical(start)), strings.ToLower(uri.Canonical(path))
		if path == start || templated && !inQuery && strings.HasPrefix(path, start) {
			return true
		}
	}
	return false
}
