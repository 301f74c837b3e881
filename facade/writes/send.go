package writes

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/portico-bff/portico/facade/writes/ledger"
	"github.com/portico-bff/portico/facade/writes/plan"
	"github.com/portico-bff/portico/upstreams"
)

const unknownAdvice = "The write may or may not have happened; look before you send it anew."

// passedBack are the headers of an upstream's answer that reach the client as they are.
// The Accept headers say what a 415 wanted, and Allow what a 405 did (RFC 9110 §15.5).
var passedBack = []string{
	"Accept", "Accept-Encoding", "Accept-Patch", "Accept-Post", "Allow", "Content-Disposition", "Content-Encoding", "Content-Language",
	"Content-Range", "Content-Type", "Etag", "Last-Modified", "Retry-After", "Www-Authenticate",
}

// result is what came of one call to an upstream.
type result struct {
	Response
	outcome ledger.Outcome
	// answered is the upstream's own status, or zero if none came.
	answered int
	// changes are for the other replicas to evict.
	changes []ledger.Change
}

// postponed reports whether the upstream did nothing, and asked for the write later.
func (r result) postponed() bool {
	switch r.answered {
	case http.StatusTooManyRequests, http.StatusTooEarly:
		return true
	case http.StatusServiceUnavailable, http.StatusRequestEntityTooLarge:
		// A proxy sends a bare 503 also when the service hung up halfway.
		return r.Header["Retry-After"] != ""
	}
	return r.outcome == ledger.Unsent
}

// invitesRetry reports whether the client is meant to send the same write again,
// later or with a new token, so that its key must not keep this answer.
func (r result) invitesRetry() bool {
	return r.postponed() || r.answered == http.StatusUnauthorized || r.answered == http.StatusRequestTimeout ||
		r.answered/100 == 4 && r.Header["Retry-After"] != ""
}

// announced returns the answer, marked if it is a success that other replicas may not know of.
func (r result) announced(published bool) Response {
	if published || r.outcome != ledger.Succeeded {
		return r.Response
	}
	return r.with(outcomeHeader, "unannounced")
}

// send passes on the write of a client who waits for it.
func (w *write) send(ctx context.Context) result {
	step, key := &w.plan.Steps[0], w.upstreamKey()
	if key == "" && step.Repeatable && (step.Method == http.MethodPost || step.Method == http.MethodPatch) {
		key = rand.Text() // what makes Portico's own retry safe
	}
	if key != "" {
		w.call.Header.Set("Idempotency-Key", key)
	}
	r := w.forward(ctx, step, upstreams.Write{
		Method: step.Method, Target: w.target, Header: w.call.Header, Body: w.call.Body,
		Repeatable: step.Repeatable, Timeout: w.Endpoint.SendTimeout,
	})
	r.Response = w.shaped(w.Endpoint.Name(), w.Captured, r.Response, w.target)
	return r
}

// forward makes a write, evicts here what it changed, and turns its answer into one for the client.
func (u *Setup) forward(ctx context.Context, step *plan.Step, w upstreams.Write) result {
	w.TakesCallerCredential = step.TakesCredential
	answer, failure := u.set.Send(ctx, w)
	if failure == nil && u.notForClient(answer) {
		failure = upstreams.AnsweredWith(w.Target.Upstream.Name, answer.Status)
	}
	r := result{answered: answer.Status, outcome: ledger.Failed}
	switch {
	case failure != nil:
		r.Response, r.outcome = failed(failure, answer)
	case answer.Status < 300 || answer.Status == http.StatusSeeOther:
		r.outcome = ledger.Succeeded
		fallthrough
	default:
		if r.Response = u.passBack(answer); slices.Contains(step.Forward, "Cookie") {
			r.Cookies = clientCookies(answer)
		}
	}
	// A retry may be refused because the try before it worked and its answer was lost.
	if r.outcome == ledger.Failed && answer.Resent {
		r.Response, r.outcome = r.inDoubt(), ledger.Unknown
	}
	if r.outcome == ledger.Unsent {
		return r
	}
	// A refusal changed nothing, but it may show that this replica's copy is old.
	refused := r.outcome == ledger.Failed && (answer.Status/100 == 4 || r.postponed())
	changes := u.changes(w, answer, refused)
	for _, change := range changes {
		u.evict(change)
	}
	if !refused {
		r.changes = changes
	}
	return r
}

// notForClient reports whether an answer must become a 502.
func (u *Setup) notForClient(answer upstreams.Answer) bool {
	switch answer.Status {
	case http.StatusProxyAuthRequired, http.StatusMisdirectedRequest, http.StatusUpgradeRequired:
		return true // these are about Portico's connection
	case http.StatusMovedPermanently, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		// It was not followed. A client can follow it only to another site, such as a file store.
		link, err := url.Parse(u.clientLink(answer.Target, answer.Header.Get("Location")))
		return err != nil || link.Host == ""
	}
	return answer.Status >= 500 // its body may show what clients should not see
}

func failed(failure *upstreams.Failure, answer upstreams.Answer) (Response, ledger.Outcome) {
	r := problem(failure.Gateway(), fmt.Sprintf("The upstream %s failed: %s.", failure.Upstream, failure.Detail))
	r.Upstream = failure.Upstream
	if failure.RetryAfter > 0 {
		r = r.with("Retry-After", strconv.Itoa(int(math.Ceil(failure.RetryAfter.Seconds()))))
	} else if after := answer.Header.Get("Retry-After"); after != "" {
		r = r.with("Retry-After", after)
	}
	switch status := answer.Status; {
	case failure.Unsent:
		r.Detail += " This call was not sent."
		return r.with(outcomeHeader, string(ledger.Unsent)), ledger.Unsent
	case failure.Kind == upstreams.Unauthorized && !answer.Resent:
		r.Detail += " This call had no effect."
		return r.with(outcomeHeader, string(ledger.Unsent)), ledger.Unsent
	case status == http.StatusMovedPermanently:
		// It may mean "done, see there" as well as "send it there".
		return r.inDoubt(), ledger.Unknown
	case status == 0 || status == http.StatusBadGateway || status == http.StatusGatewayTimeout:
		// A proxy in between sends these, whatever the service did.
		return r.inDoubt(), ledger.Unknown
	}
	return r, ledger.Failed
}

// inDoubt marks an answer as saying nothing about whether the write happened.
func (r Response) inDoubt() Response {
	if r.Detail != "" {
		r.Detail += " " + unknownAdvice
	}
	return r.with(outcomeHeader, string(ledger.Unknown))
}

func (u *Setup) passBack(answer upstreams.Answer) Response {
	r := Response{Status: answer.Status, Header: map[string]string{}, Body: answer.Body, Link: answer.Header.Get("Location")}
	for _, name := range passedBack {
		if values := answer.Header[name]; len(values) > 0 {
			r.Header[name] = strings.Join(values, ", ")
		}
	}
	for _, name := range []string{"Location", "Content-Location"} {
		if link := u.clientLink(answer.Target, answer.Header.Get(name)); link != "" {
			r.Header[name] = link
		}
	}
	return r
}

// clientLink returns the façade's URL for a link, or the link itself if it leads
// to another site. It returns "" rather than show an upstream's address.
func (u *Setup) clientLink(from upstreams.Target, link string) string {
	if link == "" {
		return ""
	}
	target, err := u.set.Resolve(from, link)
	if err == nil {
		if own, ok := u.composer.ClientURL(target); ok {
			return own
		}
	}
	if !errors.Is(err, upstreams.ErrForeign) {
		return ""
	}
	parsed, err := url.Parse(link)
	if err != nil || parsed.Host == "" || slices.ContainsFunc(u.set.All(), func(upstream *upstreams.Upstream) bool {
		return strings.EqualFold(upstream.URL.Hostname(), parsed.Hostname())
	}) {
		return ""
	}
	return link
}
