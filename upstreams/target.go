package upstreams

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/portico-bff/portico/internal/uri"
)

// maxURL is well above what servers accept, and bounds the size of keys.
const maxURL = 16 << 10

// Reasons why a URL may not be called. None shows the URL.
var (
	ErrForeign   = errors.New("the link leads outside the configured upstreams")
	ErrMalformed = errors.New("the link is not a well-formed URL")
	ErrClimbs    = errors.New("the path holds a . or .. segment")
	ErrTooLong   = errors.New("the URL is longer than 16 KiB")
)

// foreignLink is ErrForeign with the address, which only an operator may see.
type foreignLink struct{ address string }

func (foreignLink) Error() string { return ErrForeign.Error() }
func (foreignLink) Unwrap() error { return ErrForeign }

// Target is a URL that may be called.
type Target struct {
	Upstream *Upstream
	// Path is the escaped path, base path included, and the query.
	Path string
	// Owner stands for the claims that went into Path, if any did.
	Owner string
}

// Target returns the URL at reference, a path and query below the base path.
func (u *Upstream) Target(reference string) (Target, error) {
	reference, _, _ = strings.Cut(reference, "#")
	path := u.base + uri.Escape(reference)
	if !strings.HasPrefix(path, "/") {
		path = "/" + path
	}
	t := Target{Upstream: u, Path: path}
	if len(path) > maxURL {
		return Target{}, ErrTooLong
	}
	if _, err := url.PathUnescape(t.path()); err != nil {
		return Target{}, ErrMalformed
	}
	if uri.Climbs(t.path()) {
		return Target{}, ErrClimbs
	}
	return t, nil
}

// URL returns the address that is called.
func (t Target) URL() string { return t.Upstream.origin + t.Path }

// Reference returns the path below the base path, and the raw query.
func (t Target) Reference() (path, query string) {
	path, query, _ = strings.Cut(strings.TrimPrefix(t.Path, t.Upstream.base), "?")
	return path, query
}

// Announced returns the URL as a notification should spell it: by the first
// alias, which replicas that reach the service differently still share.
func (t Target) Announced() string {
	if aliases := t.Upstream.Aliases; len(aliases) > 0 {
		return aliases[0].String() + strings.TrimPrefix(t.Path, t.Upstream.base)
	}
	return t.URL()
}

func (t Target) path() string {
	path, _, _ := strings.Cut(t.Path, "?")
	return path
}

// prefix is one spelling of an upstream's address.
type prefix struct {
	scheme, host string
	segments     []string
	upstream     *Upstream
}

func (s *Set) addPrefixes(u *Upstream) {
	for _, base := range append([]*url.URL{u.URL}, u.Aliases...) {
		s.prefixes = append(s.prefixes, prefix{base.Scheme, uri.Host(base), strings.Split(base.Path, "/")[1:], u})
		s.addresses += u.Name + " " + base.String() + " "
	}
	slices.SortStableFunc(s.prefixes, func(a, b prefix) int { return len(b.segments) - len(a.segments) })
}

// below returns what follows the prefix's base path in escapedPath.
func (p *prefix) below(escapedPath string, anyCase bool) (rest string, ok bool) {
	for _, want := range p.segments {
		part, _, _ := strings.Cut(strings.TrimPrefix(escapedPath, "/"), "/")
		if got := uri.Decode(part); got != want && (!anyCase || !strings.EqualFold(got, want)) {
			return "", false
		}
		escapedPath = strings.TrimPrefix(escapedPath, "/")[len(part):]
	}
	return escapedPath, true
}

// Resolve returns where a link in the document at base leads (RFC 3986 §5).
// The longest base path wins; among equals, the document's own upstream.
func (s *Set) Resolve(base Target, link string) (Target, error) {
	if len(link) > maxURL {
		return Target{}, ErrTooLong
	}
	u, err := url.Parse(uri.Escape(strings.TrimSpace(link)))
	if err != nil || u.User != nil || u.Opaque != "" {
		return Target{}, ErrMalformed
	}
	from := base.Upstream.URL
	if u.Host == "" && !strings.HasPrefix(u.Path, "/") {
		if from, err = url.Parse(base.URL()); err != nil {
			return Target{}, ErrMalformed
		}
	}
	u = from.ResolveReference(u)

	var best *prefix
	var reference string
	host, path := uri.Host(u), u.EscapedPath()
	for i := range s.prefixes {
		p := &s.prefixes[i]
		if p.host != host || p.scheme != u.Scheme {
			continue
		}
		rest, ok := p.below(path, false)
		if ok && (best == nil || p.upstream == base.Upstream && len(p.segments) == len(best.segments)) {
			best, reference = p, rest
		}
	}
	if best == nil {
		return Target{}, foreignLink{u.Scheme + "://" + u.Host + path}
	}
	if u.RawQuery != "" {
		reference += "?" + u.RawQuery
	}
	return best.upstream.Target(reference)
}
