package facade

import (
	"net/http"
	"slices"

	"github.com/gofiber/fiber/v2"
)

const exposedHeaders = "Age, Cache-Status, ETag, Idempotent-Replayed, Location, Portico-Job, Portico-Omitted, Portico-Outcome, Portico-Partial, Portico-Stale, Preference-Applied, Retry-After, WWW-Authenticate, X-Request-Id"

// allowOrigin sets the CORS headers, and reports whether that has answered the
// request, as it does a preflight.
func (x *exchange) allowOrigin() (answered bool) {
	cors, origin := x.config.CORS, x.header(fiber.HeaderOrigin)
	x.setHeader("Vary", "Origin")
	switch {
	case origin == "":
		return false
	case slices.Contains(cors.Origins, "*"):
		x.setHeader("Access-Control-Allow-Origin", "*")
	case slices.Contains(cors.Origins, origin):
		x.setHeader("Access-Control-Allow-Origin", origin)
	default:
		return false
	}
	if cors.Credentials {
		x.setHeader("Access-Control-Allow-Credentials", "true")
	}
	if x.method != http.MethodOptions || x.header(fiber.HeaderAccessControlRequestMethod) == "" {
		x.setHeader("Access-Control-Expose-Headers", exposedHeaders)
		return false
	}
	x.setHeader("Access-Control-Allow-Methods", allow(x.routes.at(x.path)))
	// Any header may come: only those in a forward list go any further.
	x.setHeader("Access-Control-Allow-Headers", x.header(fiber.HeaderAccessControlRequestHeaders))
	x.setHeader("Access-Control-Max-Age", "600")
	x.ctx.Status(http.StatusNoContent)
	return true
}
