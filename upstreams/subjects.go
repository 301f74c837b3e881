package upstreams

import (
	"strings"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/internal/uri"
)

// A subject is a name that documents depend on and events evict. That of a URL
// is its host and path. The other kinds begin with a character that no host has.

// Subject returns the name under which evictions reach the URL.
func (t Target) Subject() string { return t.Upstream.subject(t.path()) }

// subject ignores letter case, as many services do. Where one does not, that only evicts more.
func (u *Upstream) subject(escapedPath string) string {
	return u.host + strings.ToLower(uri.Canonical(escapedPath))
}

func (t Target) parentSubject() string { return t.Upstream.subject(uri.Parent(t.path())) }

const exactMark = "="

// exactSubject is evicted only by an event for that very URL, not by its children's.
func exactSubject(subject string) string { return exactMark + subject }

// wholeSubject is evicted by every event of the upstream.
func (u *Upstream) wholeSubject() string { return "*" + u.host + u.base }

// groupedSubject stands for all of a host's cache groups, and begins the name of each.
func (u *Upstream) groupedSubject() string { return "#" + u.host + " " }

func (u *Upstream) groupSubject(group string) string { return u.groupedSubject() + "/" + group }

func (u *Upstream) ruleSubject(rule *Rule) string { return "?" + u.host + u.base + rule.When.String() }

// foreignSubject stands for URLs outside every upstream, until a reload changes which those are.
const foreignSubject = "!foreign"

// maxDepth is how many segments a path may have before it depends on its whole upstream.
const maxDepth = 32

// itemsAbove appends the subjects of the items that t lies below: /books/1 for
// /books/1/author. What is followed by an id is a collection, and is left out.
func (t Target) itemsAbove(subjects []string) []string {
	subject, root := t.Subject(), t.Upstream.subject(t.Upstream.base)
	if strings.Count(subject, "/") > maxDepth {
		return append(subjects, t.Upstream.wholeSubject())
	}
	for {
		slash := strings.LastIndexByte(subject, '/')
		if slash <= len(root) {
			return subjects
		}
		if !isID(subject[slash+1:]) {
			subjects = append(subjects, exactSubject(subject[:slash]))
		}
		subject = subject[:slash]
	}
}

// isID accepts a number, or a segment with four digits or more, such as a UUID.
// Taking an id for a word only evicts more, so words such as oauth2 are not ids.
func isID(segment string) bool {
	digits := 0
	for _, c := range []byte(segment) {
		if '0' <= c && c <= '9' {
			digits++
		}
	}
	return digits >= 4 || digits > 0 && digits == len(segment)
}

func (u *Upstream) source() cache.Source {
	source := cache.Source{Settle: u.Settle, Since: u.configured}
	if u.Notified {
		source.Lease = u.Lease
	}
	return source
}

// relyOn makes a notified document of u need the lease of another upstream whose events evict it.
func (u *Upstream) relyOn(other *Upstream, watch *cache.Watch) {
	if other != nil && other != u && u.Notified && other.Notified {
		watch.Rely(other.Lease)
	}
}
