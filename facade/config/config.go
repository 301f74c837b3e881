// Package config reads and checks Portico's YAML file. A Config that it returns
// is complete and valid, and every problem names its file, line and fix.
//
// A field's tags are its whole declaration: yaml is the key, default its value
// when left out, and doc its description in messages and in the JSON Schema.
package config

import (
	"fmt"
	"os"
	"slices"
)

// Config is one file, with those that it includes.
type Config struct {
	written
	Include        []string               `yaml:"include" doc:"files or globs, relative to this file, that add upstreams, shapes and endpoints"`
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

	files files
	// nodes counts those compiled so far.
	nodes int
}

// Load reads the file at path, with variables from the process's environment.
func Load(path string) (*Config, error) { return LoadWith(path, os.LookupEnv) }

// LoadWith reads the file at path, with variables from env.
func LoadWith(path string, env func(string) (string, bool)) (*Config, error) {
	source, err := readFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the config: %w", err)
	}
	return Parse(path, source, env)
}

// Parse reads source. name appears in messages, and files that the config names
// are looked for beside it.
func Parse(name string, source []byte, env func(string) (string, bool)) (*Config, error) {
	c, p := &Config{}, &problems{}
	root := (&reader{problems: p, env: env}).read(name, source)
	if c.files = p.files; len(p.found) == 0 {
		decodeInto(root, c, p)
	}
	if len(p.found) == 0 {
		c.check(&checker{problems: p, config: c})
	}
	if len(p.found) > 0 {
		return nil, p.err()
	}
	return c, nil
}

// Says returns a text that changes whenever the named top-level section does.
func (c *Config) Says(section string) string {
	if !c.has(section) {
		return ""
	}
	return c.source.child(section).String()
}

// IsCredential reports whether a header, in canonical case, proves who its sender is.
func (c *Config) IsCredential(header string) bool {
	return looksLikeCredential(header) ||
		slices.ContainsFunc(c.Upstreams, func(u Named[Upstream]) bool { return slices.Contains(u.Value.CallerCredentials, header) })
}
