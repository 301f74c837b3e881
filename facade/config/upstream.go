package config

import (
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/portico-bff/portico/internal/expr"
	"github.com/portico-bff/portico/internal/uri"
)

const (
	maxUpstreams = 1000
	// maxForwarded is how many different headers a config may forward: a page has one bit for each.
	maxForwarded = 64
)

// Upstream is one service.
type Upstream struct {
	written
	URL          BaseURL          `yaml:"url" required:"true" doc:"its origin and base path, such as http://127.0.0.1:9001"`
	Aliases      []BaseURL        `yaml:"aliases" doc:"how links and notifications may also spell it"`
	Notified     bool             `yaml:"notified" doc:"it announces every change: keep its answers until told"`
	MaxAge       Duration         `yaml:"max_age" default:"1h" doc:"the longest that an answer is kept unchecked"`
	DefaultTTL   Duration         `yaml:"default_ttl" doc:"the lifetime of an answer that states none"`
	FailIf       string           `yaml:"fail_if" doc:"a condition on an answer, such as has(this.errors), that makes the read a failure"`
	Settle       Duration         `yaml:"settle" default:"2s" doc:"how far its reads may lag its notifications"`
	Refresh      bool             `yaml:"refresh" doc:"refetch on notification what clients have been using"`
	Preload      bool             `yaml:"preload" doc:"also fetch what create and noop events announce"`
	Audit        Duration         `yaml:"audit" default:"1s" doc:"the pause between spot checks, which find and repair unannounced changes; 0 for none"`
	StaleIfError Duration         `yaml:"stale_if_error" doc:"how long an outdated copy may stand in when it fails"`
	Evicts       Ordered[[]Place] `yaml:"evicts" doc:"further paths that an event for a path evicts"`
	Forward      []HeaderName     `yaml:"forward" doc:"the only client headers that it receives"`
	Credentials  []HeaderName     `yaml:"credentials" doc:"forwarded headers that prove who the caller is, besides those whose names say so"`
	Headers      Ordered[string]  `yaml:"headers" doc:"headers that are always sent, such as a service token"`
	Shared       bool             `yaml:"shared" doc:"its private answers may be kept for everyone"`
	Calls

	// CallerCredentials are all the forwarded headers that prove who the caller is.
	CallerCredentials []string
	// Rules is Evicts, parsed.
	Rules []EvictionRule
	// Failed is FailIf, compiled, or nil.
	Failed *expr.Program
}

// EvictionRule says that an event whose path matches When also evicts other paths.
type EvictionRule struct {
	When *uri.Pattern
	Then []Place
}

// Fingerprint differs whenever a setting does, or a file that one names.
func (u *Upstream) Fingerprint() string {
	fingerprint := u.source.String()
	if u.TLS != nil {
		fingerprint += u.TLS.digest
	}
	if u.OAuth2 != nil && u.OAuth2.TLS != nil {
		fingerprint += u.OAuth2.TLS.digest
	}
	return fingerprint
}

var upstreamName = regexp.MustCompile(`^[\w.-]{1,64}$`)

// Portico's own, or about one connection. Forwarding them would corrupt what is kept.
var unforwardable = []HeaderName{
	"Accept-Encoding", "Connection", "Content-Length", "Expect", "Host", "If-Match", "If-Modified-Since", "If-None-Match",
	"If-Range", "If-Unmodified-Since", "Keep-Alive", "Range", "Te", "Traceparent", "Tracestate", "Trailer",
	"Transfer-Encoding", "Upgrade", "X-Request-Id",
}

func (k *checker) forwardable(section written, names []HeaderName) {
	for _, name := range names {
		if slices.Contains(unforwardable, name) {
			k.add(section.line("forward"), "Portico sets %s itself; remove it from forward", name)
		}
	}
}

func (c *Config) checkUpstreams(k *checker) {
	if len(c.Upstreams) > maxUpstreams {
		k.add(c.line("upstreams"), "there are more than %d upstreams", maxUpstreams)
		return
	}
	forwarded := map[HeaderName]bool{}
	for i := range c.Upstreams {
		named := &c.Upstreams[i]
		if !upstreamName.MatchString(named.Name) {
			k.add(named.Line, "the name %q may hold only letters, digits, dots, - and _", named.Name)
		}
		named.Value.check(k, named.Name)
		for _, name := range named.Value.Forward {
			forwarded[name] = true
		}
	}
	if len(forwarded) > maxForwarded {
		k.add(c.line("upstreams"), "the upstreams forward more than %d different headers", maxForwarded)
	}
}

func (u *Upstream) check(k *checker, name string) {
	k.positive(u.written, map[string]int64{"max_age": int64(u.MaxAge.Duration)})
	u.checkCalls(k)
	k.forwardable(u.written, u.Forward)
	if u.Preload && !u.Notified {
		k.add(u.line("preload"), "preload needs notified: true")
	}
	if u.has("fail_if") {
		var err error
		if u.Failed, err = expr.Compile(u.FailIf, expr.Scope{This: true}); err != nil {
			k.add(u.line("fail_if"), "fail_if: %v", err)
		}
	}
	u.checkHeaders(k)
	u.checkEvicts(k, name)
}

func (u *Upstream) checkHeaders(k *checker) {
	for _, name := range u.Credentials {
		if !slices.Contains(u.Forward, name) {
			k.add(u.line("credentials"), "%s is not forwarded; add it to forward too", name)
		}
	}
	for _, name := range u.Forward {
		if !slices.Contains(u.Credentials, name) && !looksLikeCredential(string(name)) {
			continue
		}
		u.CallerCredentials = append(u.CallerCredentials, string(name))
		if u.Shared {
			k.add(u.line("shared"), "shared cannot stand beside the forwarded credential %s; remove one of them", name)
		}
	}
	for _, header := range u.Headers {
		var name HeaderName
		switch err := name.UnmarshalText([]byte(header.Name)); {
		case err != nil:
			k.add(header.Line, "%q is not a header name", header.Name)
		case !httpguts.ValidHeaderFieldValue(header.Value):
			k.add(header.Line, "the value of %s holds a line break or another control character", name)
		case slices.Contains(u.Forward, name):
			k.add(header.Line, "%s is both forwarded and always sent; remove one", name)
		case name != "Host" && slices.Contains(unforwardable, name):
			k.add(header.Line, "Portico sets %s itself; remove it", name)
		}
	}
}

func (u *Upstream) checkEvicts(k *checker, own string) {
	for _, rule := range u.Evicts {
		when, err := uri.ParsePattern(rule.Name)
		if err != nil {
			k.add(rule.Line, "%v", err)
			continue
		}
		compiled := EvictionRule{When: when}
		for _, place := range rule.Value {
			if place.Upstream == "" {
				place.Upstream = own
			}
			k.knownUpstream(rule.Line, place)
			for _, v := range place.Template.Variables {
				if v.InPath && !slices.Contains(when.Names, v.Name) {
					k.add(rule.Line, "{%s} is not in %s, so nothing can fill it", v.Name, rule.Name)
				}
			}
			compiled.Then = append(compiled.Then, place)
		}
		u.Rules = append(u.Rules, compiled)
	}
}

func (k *checker) knownUpstream(line int, place Place) {
	if k.config.Upstreams.Get(place.Upstream) != nil {
		return
	}
	names := make([]string, len(k.config.Upstreams))
	for i, u := range k.config.Upstreams {
		names[i] = u.Name
	}
	if place.Upstream == "" {
		k.add(line, "put an upstream's name and a colon before the path; %s", suggest("", names))
	} else {
		k.add(line, "there is no upstream %q; %s", place.Upstream, suggest(place.Upstream, names))
	}
}

// looksLikeCredential reports whether a header's name suggests that it proves
// who the caller is.
func looksLikeCredential(header string) bool {
	name := strings.ToLower(header)
	if name == "user-agent" {
		return false
	}
	for _, word := range []string{
		"auth", "token", "key", "cookie", "session", "secret", "pass", "credential",
		"jwt", "bearer", "signature", "assertion", "ticket", "identity", "user", "cert",
	} {
		if strings.Contains(name, word) {
			return true
		}
	}
	return false
}
