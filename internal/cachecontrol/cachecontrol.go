// Package cachecontrol reads a response's Cache-Control header (RFC 9111 §5.2).
// It decides who may see an answer, so it errs towards finding a restriction.
package cachecontrol

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Absent is the value of a time that the header does not give.
const Absent time.Duration = -1

// Directive is one member of the header. Name is in lower case, Value has no
// quotes round it, and Text is the member as it was written.
type Directive struct{ Name, Value, Text string }

// Response is what the directives say to a shared cache.
type Response struct {
	// NoCache and Private are also set by the forms that list fields (§5.2.2.4, §5.2.2.7).
	NoStore, NoCache, Private bool
	// MustRevalidate is also set by proxy-revalidate.
	MustRevalidate bool
	// Each of these may be Absent. Of a repeated one, the smallest counts.
	MaxAge, SMaxAge, StaleWhileRevalidate, StaleIfError time.Duration
}

// Lifetime returns how long a shared cache may use the response unchecked, or Absent.
func (r Response) Lifetime() time.Duration {
	switch {
	case r.NoCache:
		return 0
	case r.SMaxAge != Absent:
		return r.SMaxAge
	}
	return r.MaxAge
}

// ForbidsStale reports whether a shared cache may never serve the response once
// it has expired (§4.2.4, §5.2.2.10).
func (r Response) ForbidsStale() bool { return r.NoCache || r.MustRevalidate || r.SMaxAge != Absent }

// Parse reads the header, its lines joined by commas. After an error, the header
// may have said anything, and so the response should not be kept.
func Parse(header string) (Response, error) {
	r := Response{MaxAge: Absent, SMaxAge: Absent, StaleWhileRevalidate: Absent, StaleIfError: Absent}
	directives, err := Split(header)
	for _, d := range directives {
		switch d.Name {
		case "no-store":
			r.NoStore = true
		case "no-cache":
			r.NoCache = true
		case "private":
			r.Private = true
		case "must-revalidate", "proxy-revalidate":
			r.MustRevalidate = true
		case "max-age":
			err = d.lower(&r.MaxAge)
		case "s-maxage":
			err = d.lower(&r.SMaxAge)
		case "stale-while-revalidate":
			_ = d.lower(&r.StaleWhileRevalidate) // a permission that cannot be read is not given
		case "stale-if-error":
			_ = d.lower(&r.StaleIfError) // likewise
		}
		if err != nil {
			break
		}
	}
	return r, err
}

// Some frameworks print a float, or a negative number for "expired".
var number = regexp.MustCompile(`^(?:(\d+)(?:\.\d*)?|-\d+|)$`)

// lower sets t to the directive's seconds, unless it is smaller already. No value counts as zero.
func (d Directive) lower(t *time.Duration) error {
	match := number.FindStringSubmatch(d.Value)
	if match == nil {
		return fmt.Errorf("%s must be a number of seconds", d.Name)
	}
	seconds, _ := strconv.ParseUint(match[1], 10, 31) // too large gives the largest (§1.2.2), and "" zero
	if value := time.Duration(seconds) * time.Second; *t == Absent || value < *t {
		*t = value
	}
	return nil
}

// People also write semicolons and spaces between directives.
const separators = ",; \t"

// member matches a token, with a bare or a quoted value (RFC 9110 §5.6), up to a separator.
var member = regexp.MustCompile(`^(([\w!#$%&'*+.^|~\x60-]+)(?:=(?:"((?:[^"\\]|\\.)*)"|([^",; \t]*)))?)(?:[,; \t]|$)`)

// Split returns the header's directives in order.
func Split(header string) (directives []Directive, err error) {
	for {
		if header = strings.TrimLeft(header, separators); header == "" {
			return directives, nil
		}
		match := member.FindStringSubmatch(header)
		if match == nil {
			return nil, fmt.Errorf("%.40q does not start with a directive", header)
		}
		directives = append(directives, Directive{Name: strings.ToLower(match[2]), Value: match[3] + match[4], Text: match[1]})
		header = header[len(match[0]):]
	}
}
