package facade

import (
	"errors"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/utils"
	"github.com/valyala/fasthttp"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/socket"
	"github.com/portico-bff/portico/internal/linger"
	"github.com/portico-bff/portico/internal/problem"
)

const (
	// readBuffer holds 16 KB of headers and a request line.
	readBuffer     = 20 << 10
	maxRequestBody = 8 << 20
)

// listen opens a port for an app made by newApp, which has no timeouts of its own.
func listen(c *config.Config, address config.Address) (net.Listener, error) {
	return socket.Listen(string(address), socket.Limits{Read: c.Limits.Read.Duration, Write: time.Minute, Idle: 2 * time.Minute})
}

// newApp adds to settings what both ports share.
func newApp(settings fiber.Config) *fiber.App {
	settings.DisableStartupMessage, settings.DisablePreParseMultipartForm = true, true
	settings.ReadBufferSize = readBuffer
	settings.BodyLimit, settings.ErrorHandler = max(settings.BodyLimit, maxRequestBody), answerServerError
	app := fiber.New(settings)

	server := app.Server()
	server.LazyRequestTime = true
	server.ConnState = func(conn net.Conn, state fasthttp.ConnState) {
		switch state {
		case fasthttp.StateActive:
			socket.Busy(conn)
		case fasthttp.StateIdle:
			socket.Idle(conn)
		}
	}
	// Fiber would refuse an unknown method in plain text, past its ErrorHandler.
	route := server.Handler
	server.Handler = func(request *fasthttp.RequestCtx) {
		if slices.Contains(fiber.DefaultMethods, utils.UnsafeString(request.Method())) {
			route(request)
			return
		}
		c := app.AcquireCtx(request)
		defer app.ReleaseCtx(c)
		_ = sendProblem(c, problem.New(http.StatusNotImplemented, "Portico does not know this method.")) // RFC 9110 §9.1
	}
	return app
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
