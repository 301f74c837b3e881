package webhook

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
)

// AllowList is the set of URLs that may be called. The zero value allows none.
type AllowList struct{ prefixes []location }

// location is a URL reduced to what decides where a request goes.
type location struct {
	origin   string
	segments []string // decoded
}

// ParseAllowList reads URL prefixes such as https://hooks.example.com/portico.
func ParseAllowList(prefixes []string) (AllowList, error) {
	var list AllowList
	for _, prefix := range prefixes {
		l, err := locate(strings.TrimSpace(prefix))
		if err == nil && strings.ContainsAny(prefix, "?#*") {
			err = errors.New("a prefix has no query, fragment or wildcard; it already covers all below its path")
		}
		if err != nil {
			return AllowList{}, fmt.Errorf("callback prefix %d: %w", len(list.prefixes)+1, err)
		}
		list.prefixes = append(list.prefixes, l)
	}
	return list, nil
}

// Allows reports whether rawURL has a prefix's origin and starts with its whole
// path segments: https://a.example/hooks covers /hooks/7 but not /hooks-admin.
func (a AllowList) Allows(rawURL string) bool {
	target, err := locate(rawURL)
	return err == nil && slices.ContainsFunc(a.prefixes, func(prefix location) bool {
		n := len(prefix.segments)
		return prefix.origin == target.origin && len(target.segments) >= n && slices.Equal(prefix.segments, target.segments[:n])
	})
}

func locate(rawURL string) (location, error) {
	u, err := url.Parse(rawURL)
	if err != nil {
		return location{}, fmt.Errorf("malformed URL: %w", errors.Unwrap(err))
	}
	port := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	switch {
	case port == "" || u.Hostname() == "":
		return location{}, errors.New("it must start with http:// or https:// and a host")
	case u.User != nil:
		return location{}, errors.New("it must not hold a user name or password")
	case climbs(u.Path):
		return location{}, errors.New(`its path must not hold ".."`)
	case u.Port() != "":
		port = u.Port()
	}
	l := location{origin: u.Scheme + "://" + net.JoinHostPort(strings.ToLower(u.Hostname()), port)}
	for _, segment := range strings.Split(strings.TrimSuffix(u.EscapedPath(), "/"), "/")[1:] {
		decoded, err := url.PathUnescape(segment)
		if err != nil {
			return location{}, fmt.Errorf("malformed URL: %w", err)
		}
		l.segments = append(l.segments, decoded)
	}
	return l, nil
}

// climbs reports whether some server would read a decoded path as leaving its
// folder. Some take a backslash for a slash, and some drop ";parameters".
func climbs(path string) bool {
	return slices.Contains(strings.FieldsFunc(path, func(r rune) bool { return r == '/' || r == '\\' || r == ';' }), "..")
}
