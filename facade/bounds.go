package facade

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/portico-bff/portico/facade/outflow"
)

// holdKey names the answer's hold among a request's values. fasthttp closes
// those once the answer is written or the connection has failed.
type holdKey struct{}

// setBody sends body, and counts it for as long as the client is reading. A
// lent body is copied, since the answer is written after the handler returns.
func (x *exchange) setBody(body []byte, lent bool) {
	request := x.ctx.Context()
	switch large := len(body) > outflow.Small; {
	case large && lent:
		hold, copied := x.facade.outflow.HoldCopy(request.Conn(), body)
		request.SetUserValue(holdKey{}, hold)
		request.Response.SetBodyRaw(copied)
	case large:
		request.SetUserValue(holdKey{}, x.facade.outflow.Hold(request.Conn(), body))
		request.Response.SetBodyRaw(body)
	case lent:
		request.Response.SetBody(body)
	default:
		request.Response.SetBodyRaw(body)
	}
}

// measureBounds adds the metrics of limits.uploads and limits.sending.
func (f *Facade) measureBounds() {
	f.metrics.Registry.MustRegister(
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "portico_uploads_bytes", Help: "Request bodies counted against limits.uploads."},
			func() float64 { return float64(f.uploads.used.Load()) }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "portico_sending_bytes", Help: "Answers counted against limits.sending."},
			func() float64 { return float64(f.outflow.Used()) }),
		prometheus.NewCounterFunc(prometheus.CounterOpts{Name: "portico_slow_readers_dropped_total", Help: "Clients disconnected to keep within limits.sending."},
			func() float64 { return float64(f.outflow.Dropped()) }),
	)
}
