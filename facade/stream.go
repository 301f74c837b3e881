package facade

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/valyala/fasthttp"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/compose"
	"github.com/portico-bff/portico/facade/live"
	"github.com/portico-bff/portico/internal/problem"
)

// streams counts the connections taken over from Fiber, which a drain must wait for itself.
type streams struct {
	mu     sync.Mutex
	closed bool
	open   sync.WaitGroup
}

func (s *streams) enter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.open.Add(1)
	}
	return !s.closed
}

func (s *streams) wait() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.open.Wait()
}

// serveStream takes the connection over: Fiber's write timeout would cut a
// stream, and it would not notice the listener leaving.
func (x *exchange) serveStream(first *compose.Page, failure *problem.Error) {
	f := x.facade
	if f.hub.Listeners() >= int64(x.config.Limits.Streams) {
		x.fail(&problem.Error{Status: http.StatusServiceUnavailable, Detail: "Too many streams are open.", RetryAfter: 5 * time.Second})
		return
	}
	if failure != nil {
		x.recordFailure(failure)
	}
	response := &x.ctx.Response().Header
	response.SetContentType("text/event-stream")
	response.Set(fiber.HeaderCacheControl, "no-store")
	response.Set("X-Accel-Buffering", "no")
	response.SetContentLength(-2) // the body ends with the connection
	response.SetConnectionClose()
	head := append([]byte(nil), response.Header()...)

	headers := &fasthttp.RequestHeader{}
	x.headers.CopyTo(headers)
	replay := &exchange{}
	path, query := strings.Clone(x.path), strings.Clone(x.request.Query)
	stream := &live.Stream{
		Outflow: f.outflow,
		LastID:  strings.Clone(x.header("Last-Event-Id")),
		Resolve: func() (live.Source, *problem.Error) { return replay.resolveStream(f, headers, path, query) },
	}
	// If the config has just been replaced, this source says so at once.
	source := live.Source{Plan: x.route.plan, Changed: x.replaced}
	identity, conn := x.identity, x.ctx.Context().Conn()

	x.ctx.Context().HijackSetNoResponse(true)
	x.ctx.Context().Hijack(func(net.Conn) {
		if !f.streams.enter() {
			return
		}
		defer f.streams.open.Done()
		ctx, leave := context.WithCancel(f.draining)
		defer leave()
		if identity != nil {
			ctx, leave = context.WithDeadline(ctx, identity.Expires)
			defer leave()
		}
		go func() {
			// This ends when the listener leaves, or the connection is closed below.
			_, _ = io.CopyN(io.Discard, conn, 1024)
			leave()
		}()
		if _, err := conn.Write(head); err == nil {
			stream.Conn = conn
			page := first
			first = nil // or this closure would keep it for as long as the stream lasts
			f.hub.Serve(ctx, stream, source, page, failure)
		}
	})
}

// resolveStream admits a stream's request again, under the config now in force.
func (x *exchange) resolveStream(f *Facade, headers *fasthttp.RequestHeader, path, query string) (live.Source, *problem.Error) {
	x.begin(f, headers, http.MethodGet, path, query)
	x.request.Now, x.request.Tracer = cache.Now(), nil
	if x.route == nil || !x.route.endpoint.Live {
		return live.Source{}, &problem.Error{Status: http.StatusGone, Detail: "This page is no longer live."}
	}
	return live.Source{Plan: x.route.plan, Request: &x.request, Changed: x.replaced}, x.authorize()
}
