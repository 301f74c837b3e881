package bus

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
)

// cloudEvent reads CloudEvents 1.0. Its data is the sender's entity rather than
// a notification's tiny data, so it is dropped.
func (m *members) cloudEvent() (Event, error) {
	if m.kind.Str == "" {
		return Event{}, invalid(`a CloudEvent needs a "type"`)
	}
	subject := strings.TrimSpace(m.subject.Str)
	e := Event{Type: cloudType(m.kind.Str), URL: cloudURL(m.source.Str, subject)}
	if e.URL == "" && m.data.IsObject() {
		e.URL = strings.TrimSpace(m.data.Get("url").Str)
	}
	// A source with no path is the service itself, not one of its resources.
	if source, err := url.Parse(m.source.Str); e.URL == "" && subject == "" && err == nil && isWeb(source) && len(source.Path) > 1 {
		e.URL = m.source.Str
	}
	if e.URL == "" {
		return Event{}, invalid(`a CloudEvent needs an http(s) URL: in "subject", in "source" alone or with a relative "subject", or in "data.url"`)
	}
	if m.time.Str != "" {
		var ok bool
		if e.T, ok = parseTime(m.time.Str); !ok {
			return Event{}, invalid(`"time" is %.40q: use RFC 3339, such as 2027-01-02T15:04:05Z`, m.time.Str)
		}
	}
	return e, nil
}

// binaryMembers reads a CloudEvent in binary mode, where headers hold the
// attributes and the body is the data alone, in any format.
func binaryMembers(attribute func(name string) string, data []byte) (m members) {
	text := func(name string) gjson.Result { return gjson.Result{Type: gjson.String, Str: attribute(name)} }
	m.specVersion, m.kind, m.time = text("specversion"), text("type"), text("time")
	m.source, m.subject = text("source"), text("subject")
	m.data, _ = parseJSON(data) // data that is not JSON holds no URL
	return m
}

var (
	encodedURL    = regexp.MustCompile(`^(?i)https?%3A`)
	encodedEscape = regexp.MustCompile(`%25([[:xdigit:]]{2})`)
)

// decodeHeader undoes the percent-encoding of the HTTP binding (§3.1.3.2). Some
// SDKs encode every reserved character and some none, so a URL's own escapes,
// such as %2F, are kept unless the value shows that it was encoded.
func decodeHeader(value string) string {
	if encodedURL.MatchString(value) {
		decoded, _ := url.PathUnescape(value) // a broken escape leaves the value as it is
		return cmp.Or(decoded, value)
	}
	return encodedEscape.ReplaceAllString(value, "%$1")
}

// cloudType reads the last word of a type such as com.example.product.deleted.
// Any word it does not know is an update, since evicting too much is safe.
func cloudType(name string) Type {
	stem := strings.TrimRightFunc(name, unicode.IsLetter)
	switch parseType(name[len(stem):]) {
	case Create, "created":
		return Create
	case Delete, "deleted":
		return Delete
	case Noop:
		return Noop
	}
	return Update
}

// cloudURL returns the URL that subject names, or "" if it names none.
func cloudURL(source, subject string) string {
	ref, err := url.Parse(subject)
	if err != nil || subject == "" {
		return ""
	}
	if isWeb(ref) {
		return subject
	}
	base, err := url.Parse(source)
	if err != nil || ref.IsAbs() || !isWeb(base) {
		return ""
	}
	// A subject lies within its source: ".../products" and "7" mean
	// ".../products/7", where RFC 3986 alone would drop "products".
	return base.JoinPath("/").ResolveReference(ref).String()
}
