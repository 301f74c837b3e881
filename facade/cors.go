package facade

import (
	"net/http"
	"slices"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/cors"

	"github.com/portico-bff/portico/facade/config"
)

const exposedHeaders = "Age, Cache-Status, ETag, Idempotent-Replayed, Location, Portico-Job, Portico-Omitted, Portico-Outcome, Portico-Partial, Portico-Stale, Preference-Applied, Retry-After, WWW-Authenticate, X-Request-Id"

// newCORS returns Fiber's middleware for c, which may be nil. A preflight may name
// any header: only those in a forward list go any further.
func newCORS(c *config.CORS, routes routes) fiber.Handler {
	if c == nil {
		return (*fiber.Ctx).Next
	}
	settings := cors.Config{AllowOrigins: "*", AllowCredentials: c.Credentials, ExposeHeaders: exposedHeaders, MaxAge: 600}
	if !slices.Contains(c.Origins, "*") {
		settings.AllowOrigins, settings.AllowOriginsFunc = "", func(origin string) bool { return slices.Contains(c.Origins, origin) }
	}
	middleware := cors.New(settings)
	return func(ctx *fiber.Ctx) error {
		err := middleware(ctx)
		// Fiber has one list of methods for all paths.
		if ctx.Method() == http.MethodOptions && ctx.GetRespHeader(fiber.HeaderAccessControlAllowMethods) != "" {
			ctx.Set(fiber.HeaderAccessControlAllowMethods, allow(routes.at(ctx.Path())))
		}
		return err
	}
}
