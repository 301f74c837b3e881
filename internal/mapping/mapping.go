// Package mapping compiles the rule that says which URLs a Kafka record is
// about. The config checks a rule with it, and the subscriber reads records by it.
package mapping

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/portico-bff/portico/internal/uri"
)

// Rule is a mapping as it is written.
//
// A path is in gjson's syntax. It may list several, as in "id || productId";
// start at the record's key, as in "$key" or "$key.id"; name a header, as in
// "$headers.ce_subject"; or find an array. A path into Debezium's "after" also
// reads "before", which is all that a delete has.
type Rule struct {
	// URL is an RFC 6570 template for an absolute URL.
	URL string
	// Vars has a path for each of the template's variables.
	Vars map[string]string
	// Type is a path to what happened, such as Debezium's "op". Empty: an update.
	Type string
}

// Mapping is a checked Rule.
type Mapping struct {
	URL *uri.Template
	// Vars are sorted by name.
	Vars []Var
	Type []Path
}

// Var is a variable of the URL, and every path at which its values may be.
type Var struct {
	Name  string
	Paths []Path
}

// Compile returns the mapping, or the first fault in r.
func Compile(r Rule) (*Mapping, error) {
	template, err := uri.ParseTemplate(r.URL)
	if err != nil {
		return nil, fmt.Errorf("url: %w", err)
	}
	m := &Mapping{URL: template}
	for _, used := range template.Variables {
		if _, ok := r.Vars[used.Name]; !ok {
			return nil, fmt.Errorf("url uses {%s}: give its path under vars", used.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.Vars)) {
		if !slices.ContainsFunc(template.Variables, func(used uri.Variable) bool { return used.Name == name }) {
			return nil, fmt.Errorf("vars has %q, which url does not use", name)
		}
		paths, err := alternatives(r.Vars[name])
		if err != nil {
			return nil, fmt.Errorf("vars: %s: %w", name, err)
		}
		m.Vars = append(m.Vars, Var{name, paths})
	}
	if r.Type != "" {
		if m.Type, err = alternatives(r.Type); err != nil {
			return nil, fmt.Errorf("type: %w", err)
		}
	}
	if !absolute(template) {
		return nil, errors.New("url must be absolute, such as https://products.example.com/products/{id}")
	}
	return m, nil
}

func absolute(template *uri.Template) bool {
	if strings.HasPrefix(template.String(), "{+") {
		return true // it takes its origin from the record
	}
	example, err := template.Expand(func(string) []string { return []string{"1"} })
	if err != nil {
		return false
	}
	u, err := url.Parse(example)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != ""
}

func alternatives(text string) (paths []Path, err error) {
	for path := range strings.SplitSeq(text, "||") {
		if path = strings.TrimSpace(path); path == "" {
			return nil, errors.New("a path is empty")
		}
		parsed := parsePath(path)
		paths = append(paths, parsed)
		if parsed.Row == After {
			paths = append(paths, parsePath(strings.Replace(path, "after.", "before.", 1)))
		}
	}
	return paths, nil
}

var expression = regexp.MustCompile(`\{[^{}]*\}`)

// Narrow returns the URL's template with the known variables filled in.
func (m *Mapping) Narrow(known map[string]string) string {
	return expression.ReplaceAllStringFunc(m.URL.String(), func(braces string) string {
		part, err := uri.ParseTemplate(braces)
		if err != nil || slices.ContainsFunc(part.Variables, func(v uri.Variable) bool { return known[v.Name] == "" }) {
			return braces
		}
		filled, err := part.Expand(func(name string) []string { return []string{known[name]} })
		if err != nil {
			return braces
		}
		return filled
	})
}
