// Package config reads and checks Portico's YAML file. A Config that it returns
// is complete and valid, and every problem names its file, line and fix.
//
// A field's tags are its whole declaration: yaml is the key, default its value
// when left out, and doc its description in messages and in the JSON Schema.
package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Config is one file.
type Config struct {
	written
	Listen         Address                `yaml:"listen" default:"127.0.0.1:8080" doc:"where clients connect"`
	TLS            *ServerTLS             `yaml:"tls" doc:"serve clients over HTTPS"`
	Admin          Admin                  `yaml:"admin" doc:"the operator's port"`
	Cache          Cache                  `yaml:"cache" doc:"what is kept in memory"`
	Limits         Limits                 `yaml:"limits" doc:"bounds on the work of a request"`
	Notifications  Notifications          `yaml:"notifications" doc:"where changes are announced"`
	Upstreams      Ordered[Upstream]      `yaml:"upstreams" doc:"the services, by name"`
	Shapes         Ordered[Ordered[Node]] `yaml:"shapes" doc:"named sets of fields, which a node uses by shape"`
	Endpoints      Ordered[Endpoint]      `yaml:"endpoints" doc:"what clients can call, by method and path, such as GET /v1/products/{id}"`
	Auth           *Auth                  `yaml:"auth" doc:"how bearer tokens are verified"`
	CORS           *CORS                  `yaml:"cors" doc:"which web pages may call; none unless set"`
	RateLimit      *RateLimit             `yaml:"rate_limit" doc:"requests allowed to each caller; unlimited unless set"`
	TrustedProxies []Network              `yaml:"trusted_proxies" doc:"the proxies whose X-Forwarded-For is believed"`
	Tracing        *Tracing               `yaml:"tracing" doc:"where OpenTelemetry traces go"`
	Jobs           *Jobs                  `yaml:"jobs" doc:"idempotency keys and asynchronous writes"`
	Bus            *Bus                   `yaml:"bus" doc:"the HTTP bus that portico bus runs"`

	// nodes counts those compiled so far.
	nodes int
}

// Load reads the file at path, with variables from the process's environment.
func Load(path string) (*Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the config: %w", err)
	}
	defer file.Close()
	source, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return nil, fmt.Errorf("read the config: %w", err)
	}
	return Parse(path, source, os.LookupEnv)
}

// Parse reads source. name appears in messages, and files that the config names
// are looked for beside it.
func Parse(name string, source []byte, env func(string) (string, bool)) (*Config, error) {
	if len(source) > maxFileSize {
		return nil, Problem{name, 1, "the file is larger than 1 MiB"}
	}
	p := &problems{file: name}
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), source) // bad bytes become U+FFFD
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(decoded))
	if at := strings.IndexAny(text, "\ufffd\x00"); at >= 0 {
		return nil, Problem{name, 1 + strings.Count(text[:at], "\n"), "this line is not UTF-8; save the file as UTF-8"}
	}

	c := &Config{}
	root := parseTree(text, env, p)
	switch {
	case len(p.found) > 0:
	case root.kind == null:
		p.add(1, "the file is empty; a façade needs upstreams and endpoints")
	default:
		root.key = "the file"
		// A key such as x-defaults holds anchors, as in a Compose file.
		root.children = slices.DeleteFunc(root.children, func(t *tree) bool { return strings.HasPrefix(t.key, "x-") })
		decode(root, reflect.ValueOf(c).Elem(), p)
	}
	if len(p.found) == 0 {
		c.check(&checker{problems: p, config: c, dir: filepath.Dir(name)})
	}
	if len(p.found) == 0 {
		return c, nil
	}
	slices.SortStableFunc(p.found, func(a, b Problem) int { return a.Line - b.Line })
	all := make([]error, len(p.found))
	for i, problem := range p.found {
		all[i] = problem
	}
	return nil, errors.Join(all...)
}

// Says returns a text that changes whenever the named top-level section does.
func (c *Config) Says(section string) string {
	if !c.has(section) {
		return ""
	}
	return c.source.child(section).String()
}
