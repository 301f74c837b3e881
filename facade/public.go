package facade

import (
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/utils"
	"github.com/valyala/fasthttp"

	"github.com/portico-bff/portico/bus/linger"
	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/compose"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/problem"
)

const (
	// readBuffer holds 16 KB of headers and a request line.
	readBuffer = 20 << 10
	// writeBuffer lets a usual page leave in one write.
	writeBuffer    = 32 << 10
	maxRequestBody = 8 << 20
	// slowestUpload, in bytes a second, is a phone on a poor connection.
	slowestUpload = 32 << 10
)

// fiberConfig is what both ports share. Fiber has no timeouts of its own.
func fiberConfig(c *config.Config) fiber.Config {
	return fiber.Config{
		DisableStartupMessage: true, DisablePreParseMultipartForm: true,
		ReadBufferSize: readBuffer, WriteBufferSize: writeBuffer, BodyLimit: maxRequestBody,
		ReadTimeout: c.Limits.Read.Duration, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
		ErrorHandler: answerServerError,
	}
}

// answerServerError turns what Fiber itself refuses into a problem document.
func answerServerError(c *fiber.Ctx, err error) error {
	status := http.StatusInternalServerError
	if refused := new(fiber.Error); errors.As(err, &refused) {
		status = refused.Code
	}
	// Fiber's own messages can quote the request, credentials and all.
	detail := "The request could not be handled."
	switch status {
	case http.StatusRequestTimeout:
		detail = "The request took too long to arrive."
	case http.StatusRequestHeaderFieldsTooLarge:
		detail = "The URL and headers are larger than 16 KB."
	case http.StatusRequestEntityTooLarge:
		detail = "The body is too large."
		c.Response().SetConnectionClose()
		defer linger.Answer(c.Context().Conn(), c.Response())
	case http.StatusNotFound:
		detail = "There is nothing at this path."
	case http.StatusBadRequest, http.StatusBadGateway:
		status, detail = http.StatusBadRequest, "The request is not well-formed HTTP/1.1."
	}
	return sendProblem(c, problem.New(status, detail))
}

func sendProblem(c *fiber.Ctx, document problem.Document) error {
	c.Set(fiber.HeaderContentType, problem.ContentType)
	c.Set(fiber.HeaderCacheControl, "no-store")
	return c.Status(document.Status).Send(document.JSON())
}

func (f *Facade) newPublicApp(c *config.Config) *fiber.App {
	settings := fiberConfig(c)
	settings.BodyLimit = max(settings.BodyLimit, int(c.Jobs.Body))
	app := fiber.New(settings)
	app.Server().CloseOnShutdown = true
	app.Server().HeaderReceived = func(h *fasthttp.RequestHeader) (extra fasthttp.RequestConfig) {
		if h.IsGet() {
			return fasthttp.RequestConfig{MaxRequestBodySize: readBuffer}
		}
		size := h.ContentLength()
		if size == -1 { // chunked
			size = settings.BodyLimit
		}
		if size > 0 {
			extra.ReadTimeout = settings.ReadTimeout + time.Duration(min(size, settings.BodyLimit))*time.Second/slowestUpload
		}
		return extra
	}
	app.Use(f.handle)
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
			x.fail(&compose.Error{Status: http.StatusInternalServerError, Detail: "Portico failed; its log has the cause."})
		}
	}()

	if x.config.CORS != nil && x.allowOrigin() {
		return nil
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
		x.fail(&compose.Error{Status: http.StatusNotFound, Detail: "No endpoint has this path; GET / lists them."})
		return
	}
	x.ctx.Set(fiber.HeaderAllow, allow(endpoints))
	x.fail(&compose.Error{Status: http.StatusMethodNotAllowed, Detail: "This path takes " + allow(endpoints) + "."})
}
