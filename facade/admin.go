package facade

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/adaptor"
	"github.com/gofiber/fiber/v2/middleware/pprof"
	"github.com/gofiber/fiber/v2/middleware/recover"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/portico-bff/portico/facade/compose"
	"github.com/portico-bff/portico/facade/console"
	"github.com/portico-bff/portico/internal/problem"
)

// ExplainHeaderPrefix marks the headers of a call to /explain that stand for the
// client's. The call's own Authorization is the admin token, and goes nowhere.
const ExplainHeaderPrefix = "Explain-"

// Explained is the answer of /explain.
type Explained struct {
	*compose.Explanation
	// Body is the page, if page=true asked for it.
	Body json.RawMessage `json:"page,omitempty"`
}

func (f *Facade) newAdminApp() *fiber.App {
	app := newApp(fiber.Config{Immutable: true, CaseSensitive: true, StrictRouting: true})
	app.Use(recover.New(), f.guardAdmin, pprof.New())
	app.Get("/", adaptor.HTTPHandler(console.Handler()))
	app.Get("/healthz", func(c *fiber.Ctx) error { return c.JSON(fiber.Map{"alive": true}) })
	app.Get("/readyz", f.serveReady)
	app.Get("/metrics", adaptor.HTTPHandler(promhttp.HandlerFor(f.metrics.Registry, promhttp.HandlerOpts{})))
	app.Get("/status", func(c *fiber.Ctx) error { return c.JSON(f.Status()) })
	app.Get("/explain", f.serveExplain)
	app.Post("/events", f.serveEvents)
	app.Post("/purge", f.servePurge)
	return app
}

// serveReady stays 200 without a lease: answers are still right, and an outage
// of Kafka must not take every replica out of its load balancer.
func (f *Facade) serveReady(c *fiber.Ctx) error {
	state := struct {
		Ready   bool   `json:"ready"`
		Lease   bool   `json:"lease"`
		Problem string `json:"problem,omitempty"`
	}{Ready: f.draining.Err() == nil, Lease: f.cache.Stats().Lease}
	if f.subscriber != nil {
		state.Problem = f.subscriber.Status().Problem
	}
	if !state.Ready {
		state.Problem = "shutting down"
		c.Status(http.StatusServiceUnavailable)
	}
	return c.JSON(state)
}

func (f *Facade) serveEvents(c *fiber.Ctx) error {
	// The raw body: Body would inflate a compressed one without limit.
	if err := f.Receive(c.GetReqHeaders(), c.Request().Body()); err != nil {
		if err.RetryAfter > 0 {
			c.Set(fiber.HeaderRetryAfter, "1")
		}
		return sendProblem(c, problem.New(err.Status, err.Detail))
	}
	return c.SendStatus(http.StatusNoContent)
}

func (f *Facade) servePurge(c *fiber.Ctx) error {
	f.cache.Purge()
	f.logger.Info("purged")
	return c.SendStatus(http.StatusNoContent)
}

func (f *Facade) serveExplain(c *fiber.Ctx) error {
	header := http.Header{}
	for name, values := range c.GetReqHeaders() {
		if name, ok := strings.CutPrefix(name, ExplainHeaderPrefix); ok {
			header[name] = values
		}
	}
	explanation, err := f.Explain(c.Query("url"), header)
	if err != nil {
		return sendProblem(c, problem.New(http.StatusBadRequest, "url: "+err.Error()))
	}
	answer := Explained{Explanation: explanation}
	if c.QueryBool("page") {
		answer.Body = explanation.Page
	}
	return c.JSON(answer)
}
