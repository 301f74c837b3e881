package facade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strconv"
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

// newTracing follows OpenTelemetry's environment variables in all that c, which may be nil, leaves unsaid.
func newTracing(c *config.Tracing, version string) (*tracing, error) {
	inEnvironment := os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")+os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") != ""
	if c == nil && !inEnvironment || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || strings.EqualFold(os.Getenv("OTEL_TRACES_EXPORTER"), "none") {
		return nil, nil
	}
	c = cmp.Or(c, &config.Tracing{Sample: config.DefaultSample})
	var destination []otlptracehttp.Option
	if c.URL.URL != nil {
		destination = append(destination, otlptracehttp.WithEndpointURL(strings.TrimSuffix(c.URL.String(), "/v1/traces")+"/v1/traces"))
	} else if !inEnvironment {
		return nil, errors.New("tracing has no collector; set tracing.url or OTEL_EXPORTER_OTLP_ENDPOINT")
	}
	exporter, err := otlptracehttp.New(context.Background(), destination...)
	if err != nil {
		return nil, fmt.Errorf("export traces: %w", err)
	}
	// The only error is a malformed pair in OTEL_RESOURCE_ATTRIBUTES, which is left out.
	service, _ := resource.New(context.Background(), resource.WithTelemetrySDK(),
		resource.WithAttributes(attribute.String("service.name", "portico"), attribute.String("service.version", version)), resource.WithFromEnv())
	options := []sdktrace.TracerProviderOption{sdktrace.WithBatcher(exporter), sdktrace.WithResource(service)}
	if c.SetsSample() || os.Getenv("OTEL_TRACES_SAMPLER") == "" {
		options = append(options, sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.TraceIDRatioBased(c.Sample))))
	}
	provider := sdktrace.NewTracerProvider(options...)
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
	if x.facade.tracing != nil && sampled(x.header("Traceparent")) {
		x.Context()
	}
}

// sampled reads the lowest bit of a traceparent's flags (Trace Context §3.2.2.5).
func sampled(traceparent string) bool {
	const lastDigit = len("00-") + 32 + len("-") + 16 + len("-0")
	return len(traceparent) > lastDigit && strings.IndexByte("13579bdf", traceparent[lastDigit]) >= 0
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
		// url.path is left out, since a path may hold a secret. Spans outlive Fiber's buffers.
		name := strings.Clone(x.method)
		attributes := []attribute.KeyValue{attribute.String("http.request.method", name), attribute.String("url.scheme", "http")}
		if x.config.TLS != nil {
			attributes[1] = attribute.String("url.scheme", "https")
		}
		if x.route != nil {
			route := x.route.endpoint.Pattern.String()
			name, attributes = name+" "+route, append(attributes, attribute.String("http.route", route))
		}
		x.context, x.span = t.tracer.Start(x.context, name, trace.WithSpanKind(trace.SpanKindServer), trace.WithAttributes(attributes...))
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
		x.span.SetAttributes(attribute.String("error.type", strconv.Itoa(status)))
		x.span.SetStatus(codes.Error, http.StatusText(status))
	}
	x.span.End()
}
