package compose

import (
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"
	"strings"
	"time"

	"github.com/portico-bff/portico/internal/problem"
	"github.com/portico-bff/portico/upstreams"
)

func badRequest(format string, args ...any) *problem.Error {
	return &problem.Error{Status: http.StatusBadRequest, Detail: fmt.Sprintf(format, args...)}
}

func tooMuch(format string, args ...any) *problem.Error {
	return &problem.Error{Status: http.StatusBadGateway, Detail: fmt.Sprintf(format, args...)}
}

func overloaded(detail string) *problem.Error {
	return &problem.Error{Status: http.StatusServiceUnavailable, Detail: detail, RetryAfter: time.Second}
}

// crashed logs a panic, and returns what its request is told.
func (p *Plan) crashed(cause any) *problem.Error {
	p.composer.Logger.Error("panic", "cause", fmt.Sprint(cause), "endpoint", p.Endpoint.Name(), "stack", string(debug.Stack()))
	return &problem.Error{Status: http.StatusInternalServerError, Detail: "Portico failed; its log has the cause."}
}

// survive, when deferred, turns a panic into the function's error.
func (p *Plan) survive(err *error) {
	if cause := recover(); cause != nil {
		*err = p.crashed(cause)
	}
}

// pageError picks the status for the failure of h, which no optional node absorbed.
func (b *build) pageError(h *hole, failure *upstreams.Failure) *problem.Error {
	err := &problem.Error{
		Status: failure.Gateway(), Upstream: failure.Upstream, RetryAfter: failure.RetryAfter,
		Detail: fmt.Sprintf("The upstream %s failed: %s.", failure.Upstream, failure.Detail),
	}
	if failure.Upstream == "" {
		err.Detail = "There is no page: " + failure.Detail + "."
	}
	if own, ok := errors.AsType[fieldError](failure); ok && own.node.Parent == nil && errors.Is(own, errNull) {
		// As when a search or a GraphQL query finds nothing.
		err.Status, err.Detail = http.StatusNotFound, "There is no such resource."
	}
	if b.passesThrough(h, failure) {
		err.Status, err.Challenge = failure.Status, failure.Challenge
		err.Detail = fmt.Sprintf("The upstream %s answered %d %s.", failure.Upstream, failure.Status, http.StatusText(failure.Status))
	}
	return err
}

// passesThrough reports whether an upstream's status is about the caller's own request.
func (b *build) passesThrough(h *hole, failure *upstreams.Failure) bool {
	root := h.node.Parent == nil && (h.view != more || h.node.Batch() != nil)
	switch failure.Status {
	case http.StatusUnauthorized:
		return root || h.target.Upstream != nil && b.caller.SendsCredential(h.target.Upstream)
	// Others, such as 405 and 415, are about how Portico made the call.
	case http.StatusBadRequest, http.StatusPaymentRequired, http.StatusForbidden, http.StatusNotFound, http.StatusConflict, http.StatusGone,
		http.StatusRequestURITooLong, http.StatusUnprocessableEntity, http.StatusLocked, http.StatusTooManyRequests, http.StatusUnavailableForLegalReasons:
		return root
	}
	return false
}

// fatal reports whether the failure of h fails the page.
func (b *build) fatal(h *hole, failure *upstreams.Failure) bool {
	return !h.node.Shielded() || failure.Status == http.StatusUnauthorized && b.passesThrough(h, failure)
}

// refusal reports a fetch that the request alone has made impossible.
func (b *build) refusal(h *hole) *problem.Error {
	switch {
	case h.kind == broken && h.node.Depth == 0 && h.node.Fetch.Lets == nil && (h.failure.Upstream != "" || errors.Is(h.failure, errBodyTooLarge)):
		return badRequest("%s", h.failure.Detail)
	case h.kind != nothing || h.node.Parent != nil || h.node.Optional || len(b.plan.Endpoint.Claims) == 0:
		return nil
	case b.request.Claims == nil:
		return &problem.Error{Status: http.StatusUnauthorized, Detail: "This page needs a bearer token.", Challenge: "Bearer"}
	}
	return &problem.Error{Status: http.StatusForbidden, Detail: "The token lacks a claim that this page needs: " + strings.Join(b.plan.Endpoint.Claims, ", ") + "."}
}
