package uri

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Pattern matches paths such as /products/{id}. A segment holds at most one
// variable, and a trailing slash makes no difference.
type Pattern struct {
	text     string
	segments []segment
	// Names are the variables, in the order that Match returns their values.
	Names []string
}

// segment is prefix alone, or a variable between prefix and suffix.
type segment struct {
	prefix, suffix string
	variable       bool
}

var segmentSyntax = regexp.MustCompile(`^([^{}?#\s]*)(?:\{(\w[\w.]*)\}([^{}?#\s]*))?$`)

// ParsePattern compiles text.
func ParsePattern(text string) (*Pattern, error) {
	if !strings.HasPrefix(text, "/") {
		return nil, fmt.Errorf("the path %q must start with /", text)
	}
	if strings.Contains(text, "//") {
		return nil, fmt.Errorf("the path %q has two slashes in a row; remove one", text)
	}
	p := &Pattern{text: text}
	for part := range strings.SplitSeq(strings.TrimSuffix(text, "/"), "/") {
		match := segmentSyntax.FindStringSubmatch(part)
		if match == nil {
			return nil, fmt.Errorf("%q in the path %q must be plain text or hold one variable, such as {id}", part, text)
		}
		if name := match[2]; slices.Contains(p.Names, name) {
			return nil, fmt.Errorf("the path %q has {%s} twice; rename one", text, name)
		} else if name != "" {
			p.Names = append(p.Names, name)
		}
		p.segments = append(p.segments, segment{Escape(match[1]), Escape(match[3]), match[2] != ""})
	}
	return p, nil
}

func (p *Pattern) String() string { return p.text }

// Stem returns the decoded segments before the first that has a variable.
func (p *Pattern) Stem() (stem string) {
	for _, s := range p.segments[1:] {
		if s.variable {
			break
		}
		stem += "/" + Decode(s.prefix)
	}
	return stem
}

// Match appends the variables' values, still percent-encoded, to values.
func (p *Pattern) Match(path string, values []string) ([]string, bool) {
	path, more := strings.TrimSuffix(path, "/"), true
	for _, s := range p.segments {
		if !more {
			return nil, false
		}
		var part string
		part, path, more = strings.Cut(path, "/")
		if !s.variable {
			if part != s.prefix && Decode(part) != Decode(s.prefix) {
				return nil, false
			}
			continue
		}
		if len(part) <= len(s.prefix)+len(s.suffix) || !strings.HasPrefix(part, s.prefix) || !strings.HasSuffix(part, s.suffix) {
			return nil, false
		}
		values = append(values, part[len(s.prefix):len(part)-len(s.suffix)])
	}
	return values, !more
}

// Lookup matches path and returns its variables, decoded, for [Template.Expand].
func (p *Pattern) Lookup(path string) (func(name string) []string, bool) {
	values, ok := p.Match(path, nil)
	if !ok {
		return nil, false
	}
	return func(name string) []string {
		if i := slices.Index(p.Names, name); i >= 0 {
			return []string{Decode(values[i])}
		}
		return nil
	}, true
}

// Fill returns the path with these values, or false if one is missing.
func (p *Pattern) Fill(values func(name string) []string) (string, bool) {
	parts, next := make([]string, len(p.segments)), 0
	for i, s := range p.segments {
		parts[i] = s.prefix
		if s.variable {
			value := strings.Join(values(p.Names[next]), ",")
			if value == "" {
				return "", false
			}
			parts[i] += url.PathEscape(value) + s.suffix
			next++
		}
	}
	return "/" + strings.Join(parts[1:], "/"), true
}

// Compare orders patterns so that the more literal is tried first. It is zero
// only for two that match the same paths.
func (p *Pattern) Compare(other *Pattern) int {
	return slices.CompareFunc(p.segments, other.segments, func(a, b segment) int {
		switch {
		case !a.variable && b.variable:
			return -1
		case a.variable && !b.variable:
			return 1
		}
		if longer := len(b.prefix) + len(b.suffix) - len(a.prefix) - len(a.suffix); longer != 0 {
			return longer
		}
		return strings.Compare(a.prefix+"/"+a.suffix, b.prefix+"/"+b.suffix)
	})
}
