package openapi

import (
	"net/http"
	"strings"

	"github.com/portico-bff/portico/facade/config"
)

const liveDescription = "With `Accept: text/event-stream` the page comes as a server-sent event, and again whenever it changes. " +
	"An event's `data` is the whole page and its `id` is the ETag. An event named `problem` holds a problem document: " +
	"after a 5xx the stream goes on, and after a 4xx it ends."

func (b *builder) page(e endpoint) operation {
	op := b.begin(e)
	op.Parameters = append(op.Parameters,
		header("If-None-Match", "The ETag of your copy. The answer is 304 if it is still current."),
		header("If-Match", "The answer is 412 unless the page has this ETag."))

	full := response{Description: "The page.", Content: only(jsonType, b.value(e.gives).Saying(""))}
	caching := []string{"ETag", "Cache-Control", "Cache-Status", "Age", "Vary", "Portico-Stale"}
	full.Headers = b.headers(append(caching, "Content-Encoding")...)
	if canBePartial(e.Root) {
		full.Description = "The page. It is partial if Portico-Partial is set."
		full.Headers = append(full.Headers, b.headers("Portico-Partial")...)
	}
	if e.Live {
		op.Description = strings.TrimSpace(op.Description + "\n\n" + liveDescription)
		op.Parameters = append(op.Parameters, header("Last-Event-ID", "The id of the last event received, so that a new stream does not send it again."))
		full.Content.Add("text/event-stream", media{text})
	}
	op.Responses.Add("200", full)
	op.Responses.Add("304", response{Description: "Your copy is current.", Headers: b.headers(caching...)})
	b.addProblems(&op, http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusNotAcceptable,
		http.StatusGone, http.StatusPreconditionFailed, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout)
	op.Responses.Add("4XX", b.sharedProblem("Refused", 0, "The service behind the page refused: 402, 409, 414, 422, 423, 429 or 451."))
	b.addCaller(&op, e.Endpoint, b.forwardedByPage(e.Endpoint))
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
