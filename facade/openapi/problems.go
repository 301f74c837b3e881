package openapi

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/portico-bff/portico/facade/apitype"
	"github.com/portico-bff/portico/internal/problem"
)

var problemCauses = map[int]string{
	http.StatusBadRequest:         "A parameter is missing or malformed.",
	http.StatusUnauthorized:       "The token is missing, expired or refused.",
	http.StatusForbidden:          "The caller may not see this.",
	http.StatusNotFound:           "There is no such resource.",
	http.StatusNotAcceptable:      "Accept or Accept-Encoding rules out every form of the page.",
	http.StatusGone:               "The resource has been deleted.",
	http.StatusPreconditionFailed: "If-Match does not name the current ETag.",
	http.StatusTooManyRequests:    "The caller has sent too many requests.",
	http.StatusBadGateway:         "A service that the page needs failed.",
	http.StatusServiceUnavailable: "Portico or a service is overloaded or out of reach.",
	http.StatusGatewayTimeout:     "A service that the page needs took too long.",
}

// addProblems lists these errors of a read, and a default for all others.
func (b *builder) addProblems(op *operation, statuses ...int) {
	if b.config.RateLimit != nil {
		statuses = slices.Sorted(slices.Values(append(statuses, http.StatusTooManyRequests)))
	}
	for _, status := range statuses {
		op.Responses.Add(strconv.Itoa(status), b.sharedProblem(apitype.Camel(http.StatusText(status)), status, problemCauses[status]))
	}
	b.addDefault(op)
}

func (b *builder) addDefault(op *operation) {
	op.Responses.Add("default", b.sharedProblem("OtherProblem", 0, "Any other error."))
}

// sharedProblem builds the response only for the first of the many operations that have it.
func (b *builder) sharedProblem(name string, status int, cause string) response {
	if known := b.Components.Responses.Get(name); known != nil {
		return b.shared(name, *known)
	}
	return b.shared(name, b.problem(status, cause))
}

func (b *builder) shared(name string, r response) response {
	return response{Ref: component(&b.Components.Responses, "responses", name, r)}
}

func (b *builder) problem(status int, cause string) response {
	headers := []string{"Cache-Control", "X-Request-Id"}
	switch status {
	case http.StatusUnauthorized:
		headers = append(headers, "WWW-Authenticate")
	case 0, http.StatusConflict, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable:
		headers = append(headers, "Retry-After")
	case http.StatusPreconditionFailed:
		headers = append(headers, "ETag", "Cache-Status", "Age", "Vary")
	}
	return response{Description: cause, Headers: b.headers(headers...), Content: only(problem.ContentType, b.named("Problem", problemDocument))}
}

var problemDocument = object(
	member{"type", text.Saying("`about:blank`: the status says what kind of problem it is."), always},
	member{"title", text, always},
	member{"status", integer, always},
	member{"detail", text.Saying("What went wrong, in words for a developer."), always},
	member{"upstream", text.Saying("The name of the service at fault, if one is."), sometimes},
	member{"request_id", text.Saying("Finds the request in the logs."), sometimes},
).Saying("RFC 9457.")
