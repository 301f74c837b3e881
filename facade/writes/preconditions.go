package writes

// A client knows a page's tag, and a service at most its own document's. So
// Portico checks a page's tag itself, and sends the document's in its place.

import (
	"context"
	"net/http"
	"regexp"
	"strings"
	"sync"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/facade/writes/ledger"
	"github.com/portico-bff/portico/internal/uri"
	"github.com/portico-bff/portico/upstreams"
)

// Page is what a GET at a write's path shows now.
type Page struct {
	// Status is that of the GET, or zero if there is no such endpoint. The rest is set if it is 200.
	Status int
	ETag   string
	// Incomplete is set if a part has failed or is stale.
	Incomplete bool
	// Source is the document of the endpoint's get, if the upstream gave it SourceTag.
	Source    upstreams.Target
	SourceTag string
}

// pageTag matches ten bytes in base64url, so that a service's own tag is hardly ever taken for one.
var pageTag = regexp.MustCompile(`"[\w-]{13}[AQgw]"`)

func (w *write) precondition(name string) string {
	return upstreams.UncompressedTags(w.plan.Header[name])
}

// namesPage reports whether a precondition holds a tag that only Portico can check.
func (w *write) namesPage() bool {
	return pageTag.MatchString(w.precondition("If-Match") + w.precondition("If-None-Match"))
}

// checkPage evaluates the preconditions that name a page (RFC 9110 §13.2.2), and
// rewrites them for the service.
func (w *write) checkPage() (refusal Response, ok bool) {
	// The copy here may be older than the client's, or than a change that no one has announced yet.
	w.evict(ledger.Change{Type: string(bus.Update), URL: w.target.URL()})
	page := w.CurrentPage()
	lists := func(name, tag string) bool {
		return tag != "" && strings.Contains(w.precondition(name), upstreams.UncompressedTags(tag))
	}
	namedInIfMatch := pageTag.MatchString(w.precondition("If-Match"))
	switch {
	case page.Status == 0: // the tag is not Portico's to judge
	case page.Status >= 500 || page.Status == http.StatusTooManyRequests || page.Incomplete:
		return unavailable("The page cannot be compared with its tag just now, so this write was not sent.").with(outcomeHeader, string(ledger.Unsent)), false
	case namedInIfMatch && !lists("If-Match", page.ETag) && !lists("If-Match", page.SourceTag):
		return problem(http.StatusPreconditionFailed, "The page no longer has the tag in If-Match."), false
	case lists("If-None-Match", page.ETag):
		return problem(http.StatusPreconditionFailed, "The page has a tag in If-None-Match."), false
	case !namedInIfMatch:
	case page.SourceTag != "" && w.plan.Each == "" && sameResource(page.Source, w.target):
		w.plan.Header["If-Match"] = page.SourceTag
		w.call.Header.Set("If-Match", page.SourceTag)
	default:
		// The service has no tag to check. Beside If-Match, a date does not count (§13.1.4).
		for _, name := range []string{"If-Match", "If-Unmodified-Since"} {
			delete(w.plan.Header, name)
			w.call.Header.Del(name)
		}
	}
	return Response{}, true
}

// sameResource minds letter case, which subjects do not.
func sameResource(a, b upstreams.Target) bool {
	path := func(t upstreams.Target) string {
		escaped, _, _ := strings.Cut(t.Path, "?")
		return strings.TrimSuffix(uri.Decode(escaped), "/")
	}
	return a.Subject() == b.Subject() && path(a) == path(b)
}

// resourceLocks keep two writes with the same tag from both passing the check before either is sent.
type resourceLocks struct{ held sync.Map }

// lock waits for a resource, and returns nil if ctx ends first.
func (l *resourceLocks) lock(ctx context.Context, resource string) (unlock func()) {
	mine := make(chan struct{})
	for {
		other, taken := l.held.LoadOrStore(resource, mine)
		if !taken {
			return func() {
				l.held.Delete(resource)
				close(mine)
			}
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil
		}
	}
}

// sendIfCurrent is dispatch for a write whose preconditions name a page.
func (w *write) sendIfCurrent(ctx context.Context) Response {
	waiting, cancel := context.WithTimeout(ctx, w.Endpoint.Timeout.Duration)
	defer cancel()
	unlock := w.service.resources.lock(waiting, w.target.Subject())
	if unlock == nil {
		return unavailable("Another write to this resource is still running, so this one was not sent.").with(outcomeHeader, string(ledger.Unsent))
	}
	defer unlock()
	refusal, ok := w.checkPage()
	if ok {
		return w.dispatch(ctx)
	}
	if w.key == "" {
		return refusal
	}
	// It may be a repeat of the very write that changed the page.
	switch e, err := w.earlierClaim(ctx); {
	case err != nil:
		refusal, _ = w.claimFailed(err)
	case e != nil:
		return w.repeat(ctx, e)
	}
	return refusal
}
