package facade

import (
	"net/http"
	"strconv"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/utils"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/coding"
	"github.com/portico-bff/portico/facade/compose"
	"github.com/portico-bff/portico/facade/live"
	"github.com/portico-bff/portico/facade/metrics"
	"github.com/portico-bff/portico/internal/problem"
)

// Cache-Status values (RFC 9211).
const (
	statusHit      = "portico; hit"
	statusMiss     = "portico; fwd=miss"
	statusOutdated = "portico; fwd=stale"
)

// servePage answers a GET or a HEAD. The client's own Cache-Control is not
// read: it must not be able to force calls upstream.
func (x *exchange) servePage() {
	wantsJSON, wantsStream := acceptable(x.header(fiber.HeaderAccept))
	if wantsStream = wantsStream && x.route.endpoint.Live; !wantsJSON && !wantsStream {
		x.fail(&problem.Error{Status: http.StatusNotAcceptable, Detail: "This page is application/json, which Accept rules out."})
		return
	}
	wantsStream = wantsStream && x.method == http.MethodGet
	x.request.Borrows = !wantsStream
	page, status, err := x.findPage()
	switch {
	// EventSource never reconnects after an error status, so a failure that may pass opens the stream too.
	case wantsStream && (err == nil || live.MayPass(err)):
		x.serveStream(page, err)
	case err != nil:
		x.fail(err)
	default:
		x.sendPage(page, status)
		page.Return()
	}
}

func (x *exchange) findPage() (page *compose.Page, cacheStatus string, err *problem.Error) {
	plan := x.route.plan
	page, fresh := plan.Lookup(&x.request)
	cacheStatus, outcome := statusHit, metrics.Hit
	if !fresh {
		outdated, asked := page, false
		page, asked, err = plan.Build(&x.request, outdated)
		x.route.counters.Built(cache.Now().Since(x.request.Now))
		switch {
		case err != nil:
			return nil, "", err
		case !asked:
			outcome = metrics.Rebuilt
		case outdated != nil:
			cacheStatus, outcome = statusOutdated, metrics.Miss
		default:
			cacheStatus, outcome = statusMiss, metrics.Miss
		}
	}
	if page.Partial > 0 {
		outcome = metrics.Partial
	} else if page.Stale {
		outcome = metrics.Stale
	}
	x.count(outcome)
	return page, cacheStatus, nil
}

func (x *exchange) sendPage(page *compose.Page, cacheStatus string) {
	encoding, ok := chooseEncoding(x.header(fiber.HeaderAcceptEncoding), len(page.Body))
	if !ok {
		x.fail(&problem.Error{Status: http.StatusNotAcceptable, Detail: "Accept-Encoding rules out zstd, br, gzip and identity."})
		return
	}
	var age time.Duration
	if !page.Born.IsZero() {
		age = max(x.request.Now.Since(page.Born), 0)
	}
	etag := utils.UnsafeString(page.AppendETag(x.etag[:0], encoding))
	x.setHeader("Etag", etag)
	x.setHeader("Cache-Control", page.CacheControl)
	x.setHeader("Cache-Status", cacheStatus)
	x.setHeader("Age", utils.UnsafeString(strconv.AppendInt(x.age[:0], int64(age/time.Second), 10)))
	if x.config.CORS != nil {
		x.setHeader("Vary", page.Vary+", Origin")
	} else {
		x.setHeader("Vary", page.Vary)
	}
	if page.Partial > 0 {
		x.setHeader("Portico-Partial", strconv.Itoa(page.Partial))
	}
	if page.Stale {
		x.setHeader("Portico-Stale", "true")
	}

	response := x.ctx.Response()
	if required := x.header(fiber.HeaderIfMatch); required != "" && !listsTag(required, etag, false) {
		x.fail(&problem.Error{Status: http.StatusPreconditionFailed, Detail: "The page no longer has the tag in If-Match."})
		return
	}
	if page.Partial == 0 && listsTag(x.header(fiber.HeaderIfNoneMatch), etag, true) {
		response.SetStatusCode(http.StatusNotModified)
		return
	}
	if encoding != coding.Identity {
		response.Header.SetContentEncoding(encoding.String())
	}
	response.Header.SetContentType(fiber.MIMEApplicationJSON)
	x.setBody(x.route.plan.Encode(page, encoding), page.Lent())
}

// setHeader is Fiber's Set for a name already in canonical case.
func (x *exchange) setHeader(name, value string) {
	x.ctx.Response().Header.SetCanonical(utils.UnsafeBytes(name), utils.UnsafeBytes(value))
}
