package facade

import (
	"fmt"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/utils"
	"github.com/valyala/fasthttp"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/internal/problem"
)

const (
	// slowestUpload, in bytes a second, is a phone on a poor connection.
	slowestUpload = 32 << 10
	// tlsWriteBuffer lets a usual page leave as one record. Without TLS, pages pass the buffer by.
	tlsWriteBuffer = 16 << 10
)

func (f *Facade) newPublicApp(c *config.Config) *fiber.App {
	settings := fiber.Config{BodyLimit: int(c.Jobs.Body)}
	if c.TLS != nil {
		settings.WriteBufferSize = tlsWriteBuffer
	}
	app := newApp(c, settings)
	bodyLimit := app.Config().BodyLimit
	app.Server().CloseOnShutdown = true
	app.Server().HeaderReceived = func(h *fasthttp.RequestHeader) (extra fasthttp.RequestConfig) {
		if h.IsGet() {
			return fasthttp.RequestConfig{MaxRequestBodySize: readBuffer}
		}
		size := h.ContentLength()
		if size == -1 { // chunked
			size = bodyLimit
		}
		if size > 0 {
			extra.ReadTimeout = c.Limits.Read.Duration + time.Duration(min(size, bodyLimit))*time.Second/slowestUpload
		}
		return extra
	}
	app.Use(func(c *fiber.Ctx) error { return f.current.Load().cors(c) }, f.handle)
	return app
}

// handle answers every request on the public port.
func (f *Facade) handle(c *fiber.Ctx) error {
	x := exchanges.Get().(*exchange)
	defer x.finish()
	target := c.Request().URI()
	x.begin(f, &c.Request().Header, c.Method(), utils.UnsafeString(target.PathOriginal()), utils.UnsafeString(target.QueryString()))
	x.ctx, x.request.Now = c, cache.Now()
	defer func() {
		if cause := recover(); cause != nil {
			f.logger.Error("panic", "cause", fmt.Sprint(cause), "request_id", x.requestID(), "stack", string(debug.Stack()))
			c.Response().Reset()
			x.fail(&problem.Error{Status: http.StatusInternalServerError, Detail: "Portico failed; its log has the cause."})
		}
	}()

	if f.withdrawn.Load() {
		// A balancer of connections can only move a client that connects again.
		c.Response().SetConnectionClose()
	}
	x.traceIfAsked()
	switch err := x.admit(); {
	case err != nil:
		x.fail(err)
	case x.route == nil:
		x.serveUnrouted()
	case x.route.plan != nil:
		x.servePage()
	default:
		x.serveWrite()
	}
	return nil
}

// serveUnrouted answers a request that no endpoint takes.
func (x *exchange) serveUnrouted() {
	if x.describe() {
		return
	}
	endpoints := x.answering()
	if len(endpoints) == 0 {
		x.fail(&problem.Error{Status: http.StatusNotFound, Detail: "No endpoint has this path; GET / lists them."})
		return
	}
	x.ctx.Set(fiber.HeaderAllow, allow(endpoints))
	x.fail(&problem.Error{Status: http.StatusMethodNotAllowed, Detail: "This path takes " + allow(endpoints) + "."})
}
