package openapi

import (
	"net/http"
	"slices"
	"strings"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/jsonschema"
)

const liveDescription = "With `Accept: text/event-stream` the page comes as a server-sent event, and again whenever it changes. " +
	"An event's `data` is the whole page and its `id` is the ETag. An event named `problem` holds a problem document: " +
	"after a 5xx the stream goes on, and after a 4xx it ends."

func (b *builder) page(e *config.Endpoint) operation {
	op := b.begin(e)
	op.Parameters = append(op.Parameters,
		header("If-None-Match", "The ETag of your copy. The answer is 304 if it is still current."),
		header("If-Match", "The answer is 412 unless the page has this ETag."))

	full := response{Description: "The page.", Content: content{
		jsonType: {describer{b, e}.value(e.Root, camel(op.ID)).Saying("")},
	}}
	caching := []string{"ETag", "Cache-Control", "Cache-Status", "Age", "Vary", "Portico-Stale"}
	full.Headers = b.headers(append(caching, "Content-Encoding")...)
	if canBePartial(e.Root) {
		full.Description = "The page. It is partial if Portico-Partial is set."
		full.Headers = append(full.Headers, b.headers("Portico-Partial")...)
	}
	if e.Live {
		op.Description = strings.TrimSpace(op.Description + "\n\n" + liveDescription)
		op.Parameters = append(op.Parameters, header("Last-Event-ID", "The id of the last event received, so that a new stream does not send it again."))
		full.Content["text/event-stream"] = media{text}
	}
	op.Responses.Add("200", full)
	op.Responses.Add("304", response{Description: "Your copy is current.", Headers: b.headers(caching...)})
	b.addProblems(&op, http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusNotAcceptable,
		http.StatusGone, http.StatusPreconditionFailed, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout)
	b.addCallerHeaders(&op, e.Auth, b.forwardedByPage(e))
	return op
}

// forwardedByPage returns the client headers that can reach an upstream. A link may lead to any of them.
func (b *builder) forwardedByPage(e *config.Endpoint) (names []config.HeaderName) {
	reached, follows := map[int]bool{}, false
	for n := range e.Root.All() {
		if follows = follows || n.Follows(); n.Fetch != nil {
			reached[n.Fetch.Upstream] = true
		}
	}
	for i, u := range b.config.Upstreams {
		if follows || reached[i] {
			names = append(names, u.Value.Forward...)
		}
	}
	return names
}

func queryParameters(e *config.Endpoint) (all []parameter) {
	for _, p := range e.Parameters {
		value := text
		if p.Default != "" {
			value.Default = jsonschema.Marshal(p.Default)
		}
		if repeats(e, p.Name) {
			if value = jsonschema.ArrayOf(text); p.Default != "" {
				value.Default = jsonschema.Marshal([]string{p.Default})
			}
		}
		all = append(all, parameter{Name: p.Name, In: "query", Description: p.Description, Required: p.Required, Schema: &value})
	}
	if e.Narrowable() {
		description := "Only these fields, as paths joined by commas; a dot steps into an object or an array's elements. " +
			"What is left out is not fetched. Without it, every field is present."
		if names := e.Root.MemberNames(); len(names) > 0 {
			description += " The top level has " + strings.Join(names, ", ") + "."
		}
		all = append(all, parameter{Name: config.FieldsParameter, In: "query", Description: description, Schema: &text})
	}
	return all
}

// repeats reports whether a query parameter is meant to be given several times:
// a template explodes it, or it holds the ids of a batch.
func repeats(e *config.Endpoint, name string) bool {
	for n := range e.Root.All() {
		if n.Fetch == nil || n.Follows() || n.Var(name) != "" {
			continue
		}
		variables := strings.FieldsFunc(n.Fetch.Template.String(), func(r rune) bool { return strings.ContainsRune("{},?&/;+#", r) })
		if slices.Contains(variables, name+"*") || n.Batch() != nil && n.Batch().Variable == name {
			return true
		}
	}
	return false
}
