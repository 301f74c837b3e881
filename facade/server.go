package facade

import (
	"cmp"
	"errors"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/utils"
	"github.com/valyala/fasthttp"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/internal/problem"
)

const (
	// readBuffer holds 16 KB of headers and a request line.
	readBuffer   = 20 << 10
	writeTimeout = time.Minute
)

// The admin port has its own room for bodies, so that clients cannot hold up events.
const (
	maxAdminBody = 8 << 20
	adminUploads = 4 * maxAdminBody
)

// newApp adds to settings what both ports share.
func newApp(c *config.Config, bodies *uploads, settings fiber.Config) *fiber.App {
	settings.DisableStartupMessage, settings.DisablePreParseMultipartForm = true, true
	settings.ReadBufferSize = readBuffer
	settings.ReadTimeout, settings.WriteTimeout, settings.IdleTimeout = c.Limits.Read.Duration, writeTimeout, c.Limits.Idle.Duration
	settings.ErrorHandler = answerServerError
	app := fiber.New(settings)

	server := app.Server()
	server.LazyRequestTime = true
	server.ExpectHandler = func(request *fasthttp.RequestCtx) int {
		renewWriteDeadline(request)
		return http.StatusContinue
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
		_ = sendProblem(c, &problem.Error{Status: http.StatusNotImplemented, Detail: "Portico does not know this method."}, "") // RFC 9110 §9.1
	}
	bodies.attach(server)
	return app
}

// renewWriteDeadline goes before what is written without a handler having run.
// fasthttp leaves that under the deadline of the connection's previous answer.
func renewWriteDeadline(request *fasthttp.RequestCtx) {
	_ = request.Conn().SetWriteDeadline(time.Now().Add(writeTimeout)) // if this fails, so does the write
}

// answerServerError turns a handler's error, or what Fiber itself refuses, into a problem document.
func answerServerError(c *fiber.Ctx, err error) error {
	if refused, ok := errors.AsType[*problem.Error](err); ok {
		return sendProblem(c, refused, "")
	}
	renewWriteDeadline(c.Context())
	status := http.StatusInternalServerError
	if refused := new(fiber.Error); errors.As(err, &refused) {
		status = refused.Code
	}
	return sendProblem(c, serverProblem(status), "")
}

// serverProblem has its own words, since Fiber's can quote the request, credentials and all.
func serverProblem(status int) *problem.Error {
	detail := "The request could not be handled."
	switch status {
	case http.StatusRequestTimeout:
		detail = "The request took too long to arrive."
	case http.StatusRequestHeaderFieldsTooLarge:
		detail = "The URL and headers are larger than 16 KB."
	case http.StatusNotFound:
		detail = "There is nothing at this path."
	case http.StatusBadRequest, http.StatusBadGateway:
		status, detail = http.StatusBadRequest, "The request is not well-formed HTTP/1.1."
	}
	return &problem.Error{Status: status, Detail: detail}
}

func sendProblem(c *fiber.Ctx, err *problem.Error, requestID string) error {
	if err.Status == http.StatusUnauthorized || err.Challenge != "" {
		c.Set(fiber.HeaderWWWAuthenticate, cmp.Or(err.Challenge, "Bearer"))
	}
	if err.RetryAfter > 0 {
		c.Set(fiber.HeaderRetryAfter, strconv.Itoa(int(math.Ceil(err.RetryAfter.Seconds()))))
	}
	document := problem.New(err.Status, err.Detail)
	document.Upstream, document.RequestID = err.Upstream, requestID
	c.Set(fiber.HeaderContentType, problem.ContentType)
	c.Set(fiber.HeaderCacheControl, "no-store")
	return c.Status(document.Status).Send(document.JSON())
}
