package upstreams

import (
	"iter"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/internal/uri"
)

// Doubt has all that an event for any URL like template could evict checked
// again when it is next used. A variable stands for any text, and so does what
// follows the template's end. It reports whether an upstream is concerned.
//
// Repeats are merged, so a flood costs no more than a lost lease.
func (s *Set) Doubt(template string) (matched bool) {
	for u, rest := range s.matching(template) {
		matched = true
		if !s.cache.Doubt(s.scope(u, rest)) {
			s.DoubtUpstream(u)
		}
	}
	return matched
}

// DoubtUpstream is Doubt for every URL of u.
func (s *Set) DoubtUpstream(u *Upstream) { s.cache.Doubt(s.scope(u, "")) }

// DoubtAll is Doubt for every URL.
func (s *Set) DoubtAll() {
	s.cache.Doubt(cache.Scope{Name: "all", Covers: func(string) bool { return true }})
}

// Concerned returns the upstreams that a URL like template, as for Doubt, can belong to.
func (s *Set) Concerned(template string) (concerned []*Upstream) {
	for u := range s.matching(template) {
		if !slices.Contains(concerned, u) {
			concerned = append(concerned, u)
		}
	}
	return concerned
}

// wildcard stands for a template's variable in a path.
const wildcard = "\x00"

var (
	templateQuery    = regexp.MustCompile(`\{[?&#]|[?#]`)
	templateVariable = regexp.MustCompile(`\{[^{}]*\}`)
)

// wildcardPath spells a template as subjects are spelt, without its query.
func wildcardPath(template string) string {
	if at := templateQuery.FindStringIndex(template); at != nil {
		template = template[:at[0]]
	}
	return strings.ToLower(uri.Decode(templateVariable.ReplaceAllString(template, wildcard)))
}

func literalStart(path string) string {
	start, _, _ := strings.Cut(path, wildcard)
	return start
}

// overlap reports whether some text can start with both a and b.
func overlap(a, b string) bool { return strings.HasPrefix(a, b) || strings.HasPrefix(b, a) }

// matching yields each upstream that a URL like template may belong to, with the
// wildcard path below its base, or "" if it may be any of its URLs.
func (s *Set) matching(template string) iter.Seq2[*Upstream, string] {
	scheme, address, _ := strings.Cut(wildcardPath(template), "://")
	authority, path, hasPath := strings.Cut(address, "/")
	host := uri.Host(&url.URL{Scheme: scheme, Host: literalStart(authority)})
	wholeHost := hasPath && !strings.Contains(authority, wildcard) && !strings.Contains(scheme, wildcard)
	path = "/" + path
	return func(yield func(*Upstream, string) bool) {
		for _, p := range s.prefixes {
			base, rest := strings.ToLower(strings.Join(append([]string{""}, p.segments...), "/")), ""
			switch {
			case !wholeHost && overlap(p.host, host):
			case !wholeHost || p.host != host:
				continue
			case strings.HasPrefix(path, base+"/"):
				rest = path[len(base):]
			case !overlap(base, literalStart(path)) || len(literalStart(path)) > len(base):
				continue
			}
			if !yield(p.upstream, rest) {
				return
			}
		}
	}
}

// scope mirrors Evict for every path of u that starts like rest.
func (s *Set) scope(u *Upstream, rest string) cache.Scope {
	path := u.wildcardSubject(rest)
	urls := glob(path + wildcard)
	// What an event evicts by its URL's subject alone: the parent, and the rules' targets.
	others := []func(string) bool{glob(path[:strings.LastIndexByte(path, '/')])}
	names := []string{u.wholeSubject()}
	for i := range u.Evicts {
		rule := &u.Evicts[i]
		if !overlap(strings.ToLower(rule.When.Stem()), literalStart(rest)) {
			continue
		}
		names = append(names, u.ruleSubject(rule))
		for _, place := range rule.Then {
			other := s.Named(place.Upstream)
			names = append(names, other.wholeSubject())
			others = append(others, glob(strings.TrimSuffix(other.wildcardSubject(wildcardPath(place.Template.String())), "/")))
		}
	}
	groups := u.groupedSubject()
	return cache.Scope{Name: "~" + u.Name + " " + rest, Narrow: rest != "", Covers: func(subject string) bool {
		if urls(strings.TrimPrefix(subject, exactMark)) || strings.HasPrefix(subject, groups) || slices.Contains(names, subject) {
			return true
		}
		subject = strings.TrimSuffix(subject, "/")
		return slices.ContainsFunc(others, func(matches func(string) bool) bool { return matches(subject) })
	}}
}

var repeatedSlashes = regexp.MustCompile(`//+`)

// wildcardSubject keeps a final slash, which tells the members of a collection from the collection.
func (u *Upstream) wildcardSubject(rest string) string {
	path := strings.ToLower(uri.Decode(u.base)) + rest
	// Subjects have no final slash, so after a variable one would match nothing.
	if trimmed := strings.TrimSuffix(path, "/"); strings.Contains(trimmed, wildcard) {
		path = trimmed
	}
	return u.host + repeatedSlashes.ReplaceAllString("/"+path, "/")
}

// glob matches whole texts. A wildcard spans slashes, since a value may hold an escaped one.
func glob(pattern string) func(string) bool {
	literals := strings.Split(pattern, wildcard)
	return func(text string) bool {
		text, ok := strings.CutPrefix(text, literals[0])
		if !ok || len(literals) == 1 {
			return ok && text == ""
		}
		for _, literal := range literals[1 : len(literals)-1] {
			if _, text, ok = strings.Cut(text, literal); !ok {
				return false
			}
		}
		return strings.HasSuffix(text, literals[len(literals)-1])
	}
}
