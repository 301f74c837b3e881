package facade

import (
	"fmt"
	"net/http"
	"runtime/debug"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/utils"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/internal/problem"
)

// tlsWriteBuffer lets a usual page leave as one record. Without TLS, pages pass the buffer by.
const tlsWriteBuffer = 16 << 10

func (f *Facade) newPublicApp(c *config.Config) *fiber.App {
	var settings fiber.Config
	if c.TLS != nil {
		settings.WriteBufferSize = tlsWriteBuffer
	}
	app := newApp(c, f.uploads, settings)
	app.Server().CloseOnShutdown = true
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
	case markedTooLarge(c.Request()):
		x.fail(f.uploads.tooLarge())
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
