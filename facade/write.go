package facade

import (
	"net/http"

	"github.com/gofiber/fiber/v2"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/facade/compose"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/metrics"
	"github.com/portico-bff/portico/upstreams"
)

// serveWrite passes a write on to its upstream.
func (x *exchange) serveWrite() {
	e := x.route.endpoint
	variables, invalid := compose.Bind(e, &x.request)
	if invalid != nil {
		x.fail(invalid)
		return
	}
	reference, _ := e.Send.Place.Template.Expand(func(name string) []string {
		values, _ := variables.Lookup(name)
		return values
	})
	target, err := x.set.Named(e.Send.Place.Upstream).Target(reference)
	if err != nil {
		x.fail(&compose.Error{Status: http.StatusBadRequest, Detail: err.Error()})
		return
	}
	header := http.Header{}
	for _, name := range append(config.Strings(e.Forward), fiber.HeaderContentType, fiber.HeaderIfMatch) {
		if value := string(x.headers.Peek(name)); value != "" {
			header.Set(name, value)
		}
	}
	answer, failure := x.set.Send(x.Context(), upstreams.Write{
		Method: e.Send.Method, Target: target, Header: header, Body: append([]byte(nil), x.ctx.Request().Body()...),
	})
	if err := x.facade.publish(bus.Event{Type: bus.Update, URL: target.Announced()}); err != nil {
		x.facade.logger.Warn("a write was not announced", "error", err)
	}
	if failure != nil {
		x.fail(&compose.Error{Status: failure.Gateway(), Detail: failure.Detail, Upstream: failure.Upstream})
		return
	}
	x.count(metrics.Written)
	x.ctx.Set(fiber.HeaderContentType, answer.Header.Get(fiber.HeaderContentType))
	x.ctx.Status(answer.Status).Response().SetBodyRaw(answer.Body)
}
