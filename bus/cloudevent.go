package bus

import (
	"net/url"
	"strings"
	"time"
	"unicode"
)

// cloudEvent reads the JSON format of CloudEvents 1.0. Its data is the sender's
// entity rather than a notification's tiny data, so it is dropped.
func (m *members) cloudEvent() (Event, error) {
	if m.kind.Str == "" {
		return Event{}, invalid(`a CloudEvent needs a "type"`)
	}
	e := Event{Type: cloudType(m.kind.Str), URL: cloudURL(m.source.Str, strings.TrimSpace(m.subject.Str))}
	if e.URL == "" && m.data.IsObject() {
		e.URL = strings.TrimSpace(m.data.Get("url").Str)
	}
	if e.URL == "" {
		return Event{}, invalid(`a CloudEvent needs an http(s) URL: in "subject", in "source" with a relative "subject", or in "data.url"`)
	}
	if m.time.Str != "" {
		at, err := time.Parse(time.RFC3339, strings.ToUpper(m.time.Str))
		if err != nil {
			return Event{}, invalid(`"time" is %.40q: use RFC 3339, such as 2027-01-02T15:04:05Z`, m.time.Str)
		}
		e.T = max(at.UnixMilli(), 0)
	}
	return e, nil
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
