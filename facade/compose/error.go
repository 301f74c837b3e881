package compose

import (
	"fmt"
	"net/http"
	"time"

	"github.com/portico-bff/portico/upstreams"
)

// Error is why there is no page. All of it is fit to show to the client.
type Error struct {
	Status   int
	Detail   string
	Upstream string
	// Challenge is the WWW-Authenticate header for a 401.
	Challenge  string
	RetryAfter time.Duration
}

func (e *Error) Error() string { return e.Detail }

func badRequest(format string, args ...any) *Error {
	return &Error{Status: http.StatusBadRequest, Detail: fmt.Sprintf(format, args...)}
}

func tooMuch(format string, args ...any) *Error {
	return &Error{Status: http.StatusBadGateway, Detail: fmt.Sprintf(format, args...)}
}

func overloaded(detail string) *Error {
	return &Error{Status: http.StatusServiceUnavailable, Detail: detail, RetryAfter: time.Second}
}

// pageError picks the status for the failure of h, which no optional node absorbed.
func (b *build) pageError(h *hole, failure *upstreams.Failure) *Error {
	err := &Error{
		Status: failure.Gateway(), Upstream: failure.Upstream,
		Detail: fmt.Sprintf("The upstream %s failed: %s.", failure.Upstream, failure.Detail),
	}
	if b.passesThrough(h, failure) {
		err.Status, err.Challenge = failure.Status, failure.Challenge
		err.Detail = fmt.Sprintf("The upstream %s answered %d %s.", failure.Upstream, failure.Status, http.StatusText(failure.Status))
	}
	if err.Status == http.StatusServiceUnavailable {
		err.RetryAfter = failure.RetryAfter
	}
	return err
}

// passesThrough reports whether an upstream's status is about the caller's own request.
func (b *build) passesThrough(h *hole, failure *upstreams.Failure) bool {
	root := h.node.parent == nil && h.view != more
	switch failure.Status {
	case http.StatusUnauthorized:
		return root || b.caller.SendsCredential(h.target.Upstream)
	case http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound, http.StatusGone:
		return root
	}
	return false
}

// fatal reports whether the failure of h fails the page.
func (b *build) fatal(h *hole, failure *upstreams.Failure) bool {
	return !h.node.shielded() || failure.Status == http.StatusUnauthorized && b.passesThrough(h, failure)
}
