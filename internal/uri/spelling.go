package uri

import (
	"fmt"
	"net/url"
	"path"
	"strings"
)

// Decode undoes percent-escapes. Text with a broken escape stands for itself.
func Decode(text string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	if decoded, err := url.PathUnescape(text); err == nil {
		return decoded
	}
	return text
}

// Escape percent-encodes only what cannot travel in a request line, so that a
// well-formed link is sent byte for byte.
func Escape(link string) string {
	var out strings.Builder
	copied, inQuery := 0, false
	for i := range len(link) {
		c := link[i]
		inQuery = inQuery || c == '?'
		if c > ' ' && c < 0x7f && (inQuery || strings.IndexByte("\"<>\\^`{|}", c) < 0) {
			continue
		}
		fmt.Fprintf(&out, "%s%%%02X", link[copied:i], c)
		copied = i + 1
	}
	if copied == 0 {
		return link
	}
	return out.String() + link[copied:]
}

// Canonical returns one spelling for every way to write a path. It merges some
// that a server may tell apart, such as a%2Fb and a/b, which only evicts more.
func Canonical(escapedPath string) string {
	if escapedPath == "" {
		return "/"
	}
	return path.Clean(Decode(escapedPath))
}

// Parent returns the collection that holds a resource.
func Parent(escapedPath string) string {
	trimmed := strings.TrimRight(escapedPath, "/")
	return trimmed[:max(strings.LastIndexByte(trimmed, '/'), 0)]
}

// Climbs reports whether a server could read a . or .. segment in a path. Some
// decode it first, take \ for /, or drop what follows a ;.
func Climbs(escapedPath string) bool {
	for part := range strings.FieldsFuncSeq(Decode(escapedPath), func(r rune) bool { return r == '/' || r == '\\' }) {
		if part, _, _ = strings.Cut(part, ";"); part == "." || part == ".." {
			return true
		}
	}
	return false
}

// Host returns the host of u in lower case, without a default port.
func Host(u *url.URL) string {
	host := strings.TrimSuffix(strings.ToLower(u.Host), ":")
	if u.Scheme == "https" {
		return strings.TrimSuffix(host, ":443")
	}
	return strings.TrimSuffix(host, ":80")
}

// ParseBase reads the address of a service: an origin and an optional base path.
func ParseBase(text string) (*url.URL, error) {
	u, err := url.Parse(Escape(strings.TrimRight(text, "/")))
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, fmt.Errorf("%q is not a URL such as http://127.0.0.1:9001", redact(text))
	case u.User != nil:
		return nil, fmt.Errorf("%q holds a user name; send credentials in headers", u.Redacted())
	case strings.ContainsAny(text, "?#") || Climbs(u.EscapedPath()):
		return nil, fmt.Errorf("%q must be only an origin and a base path", text)
	}
	return u, nil
}

func redact(text string) string {
	if _, after, found := strings.Cut(text, "@"); found {
		return "…@" + after
	}
	return text
}
