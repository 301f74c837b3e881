package facade

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/upstreams"
)

// tracing exports spans. It is nil unless configured; traceparent is passed on either way.
type tracing struct {
	provider *sdktrace.TracerProvider
	tracer   trace.Tracer
}

func newTracing(c *config.Tracing, version string) (*tracing, error) {
	if c == nil {
		return nil, nil
	}
	endpoint := strings.TrimSuffix(c.URL.String(), "/v1/traces") + "/v1/traces"
	exporter, err := otlptracehttp.New(context.Background(), otlptracehttp.WithEndpointURL(endpoint))
	if err != nil {
		return nil, fmt.Errorf("export traces: %w", err)
	}
	provider := sdktrace.NewTracerProvider(
		sdktrace.WithBatcher(exporter),
		sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.TraceIDRatioBased(c.Sample))),
		sdktrace.WithResource(resource.NewSchemaless(attribute.String("service.name", "portico"), attribute.String("service.version", version))),
	)
	return &tracing{provider, provider.Tracer("portico")}, nil
}

func (t *tracing) close(logger *slog.Logger) {
	if t == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if err := t.provider.Shutdown(ctx); err != nil {
		logger.Warn("the last spans were not exported", "error", err)
	}
}

// traceIfAsked gives even a hit a span if the client is tracing it.
func (x *exchange) traceIfAsked() {
	if x.facade.tracing != nil && strings.HasSuffix(x.header("Traceparent"), "1") {
		x.Context()
	}
}

// Context returns what calls upstream are made under. It is not Fiber's, which
// ends when shutdown begins.
func (x *exchange) Context() context.Context {
	if x.context != nil {
		return x.context
	}
	x.context = upstreams.WithRequestID(context.Background(), x.requestID())
	if parent := x.headers.Peek("Traceparent"); len(parent) > 0 {
		carrier := propagation.MapCarrier{"traceparent": string(parent), "tracestate": string(x.headers.Peek("Tracestate"))}
		x.context = propagation.TraceContext{}.Extract(x.context, carrier)
	}
	if t := x.facade.tracing; t != nil {
		x.context, x.span = t.tracer.Start(x.context, x.endpointName(), trace.WithSpanKind(trace.SpanKindServer))
	}
	return x.context
}

func (x *exchange) endSpan(status int) {
	if x.span == nil {
		return
	}
	x.span.SetAttributes(
		attribute.Int("http.response.status_code", status),
		attribute.String("portico.cache_status", string(x.ctx.Response().Header.Peek("Cache-Status"))),
		attribute.String("portico.request_id", x.id),
	)
	if status >= 500 {
		x.span.SetStatus(codes.Error, http.StatusText(status))
	}
	x.span.End()
}
