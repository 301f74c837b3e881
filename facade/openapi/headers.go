package openapi

import (
	"slices"
	"strings"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/jsonschema"
	"github.com/portico-bff/portico/facade/screen"
)

var responseHeaders = map[string]schema{
	"Age":                 integer.Saying("The age in seconds of the page's oldest part. Parts that notifications keep current count as 0."),
	"Allow":               text.Saying("With 405, the methods that the service takes."),
	"Set-Cookie":          text.Saying("As the service gave it, if the write forwards Cookie."),
	"Cache-Control":       text.Saying("`no-cache` unless the endpoint has its own; `private` too if a credential went into the page; `no-store` if it must not be kept."),
	"Cache-Status":        text.Saying("RFC 9211. `portico; hit` means that no service was asked."),
	"Content-Encoding":    text.Saying("A page is in `zstd`, `br` or `gzip` if Accept-Encoding allows."),
	"Content-Location":    text.Saying("Where to read the resource that the body shows."),
	"Last-Modified":       text.Saying("As the service gave it."),
	"ETag":                text.Saying("Send it back in If-None-Match or If-Match. A page's tag is the same on every replica."),
	"Idempotent-Replayed": oneOf("true").Saying("This is the stored answer to an earlier request with the same Idempotency-Key."),
	"Location":            text.Saying("Where to read the resource or the job."),
	"Portico-Job":         text.Saying("The URL of the job whose result this is."),
	"Portico-Omitted":     text.Saying("What this copy of the answer lacks: `body`, `cookies` or both."),
	"Portico-Outcome":     oneOf("unsent", "unknown", "unannounced").Saying("`unsent` if the write is known not to have happened, `unknown` if it may have, `unannounced` if it has but later reads may not show it yet."),
	"Portico-Partial":     integer.Saying("How many optional parts failed. Each is null, or missing from its array."),
	"Portico-Stale":       oneOf("true").Saying("A service is failing, and an outdated copy stands in."),
	"Preference-Applied":  oneOf("respond-async").Saying("RFC 7240."),
	"Retry-After":         text.Saying("Seconds to wait before asking again."),
	"Vary":                text.Saying("The request headers that the page depends on."),
	"WWW-Authenticate":    text.Saying("RFC 6750. `error=\"invalid_token\"` means that the token was refused."),
	"X-Request-Id":        text.Saying("Finds the request in the logs."),
}

// headers refers to these response headers.
func (b *builder) headers(names ...string) (refs jsonschema.Map[parameter]) {
	for _, name := range names {
		value := responseHeaders[name]
		definition := parameter{Description: value.Description, Schema: new(value.Saying(""))}
		refs.Add(name, parameter{Ref: component(&b.Components.Headers, "headers", name, definition)})
	}
	return refs
}

func header(name, description string) parameter {
	return parameter{Name: name, In: "header", Description: description, Schema: &text}
}

type securityScheme struct {
	Type         string `json:"type"`
	Description  string `json:"description"`
	Scheme       string `json:"scheme,omitempty"`
	BearerFormat string `json:"bearerFormat,omitempty"`
	In           string `json:"in,omitempty"`
	Name         string `json:"name,omitempty"`
}

// requirement is the schemes that together let a caller in. An empty one lets anyone.
type requirement map[string][]string

// addCaller describes all that an endpoint takes from its caller besides parameters.
func (b *builder) addCaller(op *operation, e *config.Endpoint, forwarded []config.HeaderName) {
	for _, input := range e.Operands {
		if input.Kind == screen.Header || input.Kind == screen.Credential {
			addHeader(op, input.Name, "The answer depends on it.")
		}
	}
	if b.addCallerHeaders(op, e.Auth, forwarded); len(e.Scopes) > 0 {
		op.Security[0]["bearer"] = e.Scopes
	}
}

// addHeader leaves out Accept and Authorization, which OpenAPI ignores as parameters.
func addHeader(op *operation, name, description string) {
	listed := slices.ContainsFunc(op.Parameters, func(p parameter) bool { return p.In == "header" && strings.EqualFold(p.Name, name) })
	if !listed && name != "Accept" && name != "Authorization" {
		op.Parameters = append(op.Parameters, header(name, description))
	}
}

// addCallerHeaders describes the token, and the headers that are passed on.
func (b *builder) addCallerHeaders(op *operation, mode config.AuthMode, forwarded []config.HeaderName) {
	op.Security = []requirement{}
	switch {
	case mode != config.AuthNone:
		b.accept(op, "bearer", securityScheme{Type: "http", Scheme: "bearer", BearerFormat: "JWT", Description: "A signed token, which Portico verifies."})
	case slices.Contains(forwarded, "Authorization"):
		b.accept(op, "forwarded", securityScheme{Type: "apiKey", In: "header", Name: "Authorization", Description: "Passed on to the service, which checks it."})
	}
	if len(op.Security) > 0 && mode != config.AuthRequired {
		op.Security = append(op.Security, requirement{})
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(config.Strings(forwarded)))) {
		addHeader(op, name, "Passed on to the services that ask for it.")
	}
}

func (b *builder) accept(op *operation, name string, scheme securityScheme) {
	b.Components.SecuritySchemes[name] = scheme
	op.Security = append(op.Security, requirement{name: {}})
}
