package facade

import (
	"bytes"
	"net/http"
	"slices"
	"strings"

	"github.com/gofiber/fiber/v2"
	"github.com/valyala/fasthttp"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/coding"
	"github.com/portico-bff/portico/facade/compose"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/metrics"
	"github.com/portico-bff/portico/facade/writes"
	"github.com/portico-bff/portico/internal/problem"
)

// addWrites makes g the generation that writes and jobs use, and routes the jobs' URL.
func (f *Facade) addWrites(g *generation) {
	c := g.config
	g.writer = f.writes.Configure(c, g.set, g.composer)
	if c.Jobs.Pattern == nil {
		return
	}
	jobs := &config.Endpoint{Method: http.MethodGet, Pattern: c.Jobs.Pattern, Auth: config.AuthOptional}
	// Such an endpoint's jobs belong to tokens that Portico may be unable to verify.
	forwardsUnverified := func(e config.Named[config.Endpoint]) bool {
		return e.Value.Auth == config.AuthNone && slices.Contains(e.Value.Credentials, fiber.HeaderAuthorization)
	}
	if c.Auth == nil || slices.ContainsFunc(c.Endpoints, forwardsUnverified) {
		jobs.Auth = config.AuthNone
	}
	g.routes.add(&route{endpoint: jobs, counters: f.metrics.Endpoint(jobs.Name())})
}

// storageChanged reports a change to the settings that the ledger was opened with.
func storageChanged(old, next *config.Jobs) bool {
	return old.Topic != next.Topic || old.Keep != next.Keep || old.Body != next.Body || old.Memory != next.Memory
}

// serveWrite answers every route that is not a page: a write, or a job's URL.
func (x *exchange) serveWrite() {
	e := x.route.endpoint
	if e.Method == http.MethodGet {
		x.serveJob()
		return
	}
	variables, invalid := compose.Bind(e, &x.request)
	if invalid != nil {
		x.fail(invalid)
		return
	}
	var captured []byte
	if node := x.composer.Answer(e.Name()); node != nil {
		captured = node.Capture(&x.request, variables)
	}
	if x.headers.ContentLength() == chunked {
		// fasthttp may add trailers to the headers, after the request was admitted without them.
		x.headers = &fasthttp.RequestHeader{}
		x.ctx.Request().Header.CopyTo(x.headers)
	}
	body, reserved, refused := x.facade.uploads.read(x.ctx.Context())
	defer x.facade.uploads.free(reserved)
	if refused != nil {
		if refused.Status == http.StatusServiceUnavailable {
			x.ctx.Set("Portico-Outcome", "unsent")
		}
		x.fail(refused)
		return
	}
	x.respond(x.writer.Write(x.Context(), writes.Request{
		Endpoint: e, Variables: variables, Caller: x.writeCaller(), Body: body, CurrentPage: x.currentPage, Captured: captured,
	}))
}

// currentPage builds the page at a write's path, for the write's caller.
func (x *exchange) currentPage() writes.Page {
	read := &exchange{}
	read.begin(x.facade, x.headers, http.MethodGet, x.path, x.request.Query)
	read.request.Now, read.request.Tracer = cache.Now(), x
	if read.route == nil || read.route.plan == nil {
		return writes.Page{}
	}
	if err := read.authorize(); err != nil {
		return writes.Page{Status: err.Status}
	}
	page, _, err := read.findPage()
	if err != nil {
		return writes.Page{Status: err.Status}
	}
	current := writes.Page{Status: http.StatusOK, ETag: page.ETag(coding.Identity), Incomplete: page.Partial > 0 || page.Stale}
	current.Source, current.SourceTag = page.Source()
	return current
}

func (x *exchange) serveJob() {
	var badToken *problem.Error
	if x.verifier != nil && x.identity == nil {
		badToken = x.authenticate(config.AuthOptional)
	}
	response := x.writer.Job(x.Context(), strings.Clone(x.request.Path[0]), x.writeCaller())
	if response.Status == http.StatusNotFound && badToken != nil {
		x.fail(badToken)
		return
	}
	x.respond(response)
}

func (x *exchange) writeCaller() writes.Caller {
	caller := writes.Caller{Headers: joinedHeaders{x.headers}}
	if x.identity != nil {
		caller.Issuer, caller.Subject, caller.Claims = x.identity.Issuer, x.identity.Subject, x.identity.Payload()
	}
	return caller
}

// joinedHeaders copies each value out of the server's buffers.
type joinedHeaders struct{ *fasthttp.RequestHeader }

// Get joins the lines of a list (RFC 9110 §5.3). Of any other header it takes
// the first, which for Authorization is the one that was verified.
func (h joinedHeaders) Get(name string) string {
	if name == "Prefer" || name == fiber.HeaderIfMatch || name == fiber.HeaderIfNoneMatch {
		return string(bytes.Join(h.PeekAll(name), []byte(", ")))
	}
	return string(h.Peek(name))
}

func (x *exchange) respond(r writes.Response) {
	response := x.ctx.Response()
	response.Header.SetNoDefaultContentType(true)
	for name, value := range r.Header {
		x.ctx.Set(name, value)
	}
	for _, cookie := range r.Cookies {
		response.Header.Add(fiber.HeaderSetCookie, cookie)
	}
	if r.Detail != "" {
		x.fail(&problem.Error{Status: r.Status, Detail: r.Detail, Upstream: r.Upstream})
		return
	}
	x.count(metrics.Written)
	x.ctx.Set(fiber.HeaderCacheControl, "no-store")
	response.SetStatusCode(r.Status)
	x.setBody(r.Body, false)
}
