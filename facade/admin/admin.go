// Package admin is the operator's port: health, metrics, the console, explanations and events.
package admin

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/adaptor"
	"github.com/gofiber/fiber/v2/middleware/pprof"
	"github.com/gofiber/fiber/v2/middleware/recover"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/portico-bff/portico/facade/compose"
	"github.com/portico-bff/portico/facade/console"
	"github.com/portico-bff/portico/facade/metrics"
	"github.com/portico-bff/portico/internal/problem"
)

// Replica is the façade as its operator sees it.
type Replica interface {
	Readiness() Readiness
	Status() metrics.Status
	Explain(link string, header http.Header) (*compose.Explanation, error)
	Receive(header http.Header, body []byte) *problem.Error
	Purge()
}

// Readiness is the answer of /readyz.
type Readiness struct {
	Ready   bool   `json:"ready"`
	Lease   bool   `json:"lease"`
	Problem string `json:"problem,omitempty"`
}

// ExplainHeaderPrefix marks the headers of a call to /explain that stand for the
// client's. The call's own Authorization is the admin token, and goes nowhere.
const ExplainHeaderPrefix = "Explain-"

// Explained is the answer of /explain.
type Explained struct {
	*compose.Explanation
	// Body is the page, if page=true asked for it.
	Body json.RawMessage `json:"page,omitempty"`
}

// Mount adds the routes to app, whose error handler must send a *problem.Error.
// token returns admin.token, which a reload can change. readBody runs once the caller is admitted.
func Mount(app *fiber.App, replica Replica, gatherer prometheus.Gatherer, token func() string, readBody fiber.Handler) {
	app.Use(recover.New(), func(c *fiber.Ctx) error { return guard(c, token()) }, readBody, pprof.New())
	app.Get("/", adaptor.HTTPHandler(console.Handler()))
	app.Get("/healthz", func(c *fiber.Ctx) error { return c.JSON(fiber.Map{"alive": true}) })
	app.Get("/readyz", func(c *fiber.Ctx) error {
		state := replica.Readiness()
		if !state.Ready {
			c.Status(http.StatusServiceUnavailable)
		}
		return c.JSON(state)
	})
	app.Get("/metrics", adaptor.HTTPHandler(promhttp.HandlerFor(gatherer, promhttp.HandlerOpts{})))
	app.Get("/status", func(c *fiber.Ctx) error { return c.JSON(replica.Status()) })
	app.Get("/explain", func(c *fiber.Ctx) error { return explain(c, replica) })
	app.Post("/events", func(c *fiber.Ctx) error {
		// The raw body: Fiber's Body would inflate a compressed one without limit.
		if err := replica.Receive(c.GetReqHeaders(), c.Request().Body()); err != nil {
			return err
		}
		return c.SendStatus(http.StatusNoContent)
	})
	app.Post("/purge", func(c *fiber.Ctx) error {
		replica.Purge()
		return c.SendStatus(http.StatusNoContent)
	})
}

func explain(c *fiber.Ctx, replica Replica) error {
	header := http.Header{}
	for name, values := range c.GetReqHeaders() {
		if name, ok := strings.CutPrefix(name, ExplainHeaderPrefix); ok {
			header[name] = values
		}
	}
	explanation, err := replica.Explain(c.Query("url"), header)
	if err != nil {
		return &problem.Error{Status: http.StatusBadRequest, Detail: "url: " + err.Error()}
	}
	answer := Explained{Explanation: explanation}
	if c.QueryBool("page") {
		answer.Body = explanation.Page
	}
	return c.JSON(answer)
}
