package upstreams

import (
	"iter"
	"net/url"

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
}

// Besides the subject of each URL there are three kinds, set apart by a first
// character that no host has.

// namedSubject is evicted only by an event for that very URL, not by its children's.
func namedSubject(subject string) string { return "=" + subject }

func (u *Upstream) groupSubject(group string) string { return "#" + u.host + " " + group }

func (u *Upstream) ruleSubject(rule *Rule) string { return "?" + u.host + u.base + rule.When.String() }

// named yields each upstream that a URL may belong to, with the path below its
// base. The scheme is ignored, since evicting too much is safe.
func (s *Set) named(link string) iter.Seq2[*Upstream, string] {
	return func(yield func(*Upstream, string) bool) {
		u, err := url.Parse(uri.Escape(link))
		if err != nil {
			return
		}
		host, path := uri.Host(u), u.EscapedPath()
		for i := range s.prefixes {
			if p := &s.prefixes[i]; p.host == host {
				if rest, ok := p.below(path); ok && !yield(p.upstream, rest) {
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
// collection, its cache groups, and what the upstream's rules add. It reports
// whether the URL belongs to an upstream.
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
		for _, group := range evict(subject, change.Deleted).Related {
			evict(group, false)
		}
		evict(namedSubject(subject), change.Deleted)
		// A collection may embed what was deleted.
		evict(u.subject(uri.Parent(path)), change.Deleted)
		for _, group := range change.Groups {
			evict(u.groupSubject(group), change.Deleted)
		}
		for i := range u.Evicts {
			rule := &u.Evicts[i]
			values, ok := rule.When.Lookup(rest)
			if !ok {
				continue
			}
			evict(u.ruleSubject(rule), change.Deleted)
			for _, place := range rule.Then {
				if also, err := place.Template.Expand(values); err == nil {
					other := s.Named(place.Upstream)
					evict(Target{Upstream: other, Path: other.base + also}.Subject(), change.Deleted)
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
		if len(place.Template.Variables) > 0 || (Target{Path: place.Template.String()}).samePath(path) {
			return true
		}
	}
	return false
}

func (t Target) samePath(path string) bool { return uri.Canonical(t.path()) == uri.Canonical(path) }
