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
	Listen         Address           `yaml:"listen" default:"127.0.0.1:8080" doc:"where clients connect"`
	TLS            *ServerTLS        `yaml:"tls" doc:"serve clients over HTTPS"`
	Admin          Admin             `yaml:"admin" doc:"the operator's port"`
	Cache          Cache             `yaml:"cache" doc:"what is kept in memory"`
	Limits         Limits            `yaml:"limits" doc:"bounds on the work of a request"`
	Notifications  Notifications     `yaml:"notifications" doc:"where changes are announced"`
	Upstreams      Ordered[Upstream] `yaml:"upstreams" doc:"the services, by name"`
	Endpoints      Ordered[Endpoint] `yaml:"endpoints" doc:"what clients can call, by method and path, such as GET /v1/products/{id}"`
	Auth           *Auth             `yaml:"auth" doc:"how bearer tokens are verified"`
	CORS           *CORS             `yaml:"cors" doc:"which web pages may call; none unless set"`
	RateLimit      *RateLimit        `yaml:"rate_limit" doc:"requests allowed to each caller; unlimited unless set"`
	TrustedProxies []Network         `yaml:"trusted_proxies" doc:"the proxies whose X-Forwarded-For is believed"`
	Tracing        *Tracing          `yaml:"tracing" doc:"where OpenTelemetry traces go"`
	Jobs           *Jobs             `yaml:"jobs" doc:"idempotency keys and asynchronous writes"`
	Bus            *Bus              `yaml:"bus" doc:"the HTTP bus that portico bus runs"`
}

// Admin is the operator's port.
type Admin struct {
	written
	Listen Address `yaml:"listen" default:"127.0.0.1:8081" doc:"where it listens"`
	Token  string  `yaml:"token" doc:"a Bearer token or Basic user name; required unless it listens on loopback"`
}

// Cache bounds what is kept.
type Cache struct {
	written
	Size Size `yaml:"size" default:"256MiB" doc:"all that is kept, indexes included; 0 turns caching off"`
}

// Limits bound the work of requests.
type Limits struct {
	written
	Timeout  Duration `yaml:"timeout" default:"3s" doc:"the deadline of a page, unless its endpoint has one"`
	Fetches  int      `yaml:"fetches" default:"1000" doc:"the documents that one page may be built from"`
	Body     Size     `yaml:"body" default:"8MiB" doc:"one upstream body, decompressed"`
	Page     Size     `yaml:"page" default:"32MiB" doc:"one finished page"`
	InFlight Size     `yaml:"in_flight" default:"128MiB" doc:"all upstream bodies being read at one time"`
	Pages    int      `yaml:"pages" default:"2048" doc:"the pages waiting on upstreams at one time"`
	Streams  int      `yaml:"streams" default:"20000" doc:"the listeners to live pages at one time"`
	Read     Duration `yaml:"read" default:"5s" doc:"the time a client has to send a request, and a second more for each 32 KiB of its body"`
}

// Auth says how tokens are verified.
type Auth struct {
	written
	JWKS       string     `yaml:"jwks" required:"true" doc:"the URL of the issuer's JSON Web Key Set"`
	Issuer     string     `yaml:"issuer" required:"true" doc:"the iss that tokens must have"`
	Audience   string     `yaml:"audience" required:"true" doc:"the aud that tokens must have"`
	Algorithms []string   `yaml:"algorithms" doc:"the signature algorithms allowed; all of the asymmetric ones unless set"`
	TLS        *ClientTLS `yaml:"tls" doc:"how to trust the key set's server"`
}

// CORS lets web pages call.
type CORS struct {
	written
	Origins     []string `yaml:"origins" required:"true" doc:"origins such as https://app.example.com, or *"`
	Credentials bool     `yaml:"credentials" doc:"let browsers send cookies"`
}

// RateLimit is a token bucket for each caller.
type RateLimit struct {
	written
	Rate  float64 `yaml:"rate" required:"true" doc:"requests a second for each signed-in user or client address"`
	Burst int     `yaml:"burst" doc:"requests allowed at once; twice the rate unless set"`
}

// Tracing exports spans.
type Tracing struct {
	written
	URL    BaseURL `yaml:"url" required:"true" doc:"an OTLP/HTTP collector, such as http://127.0.0.1:4318"`
	Sample float64 `yaml:"sample" default:"0.01" doc:"the share of page builds traced when the client sent no traceparent"`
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
