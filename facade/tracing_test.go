package facade_test

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/portico-bff/portico/fixtures/scene"
)

func TestTracingFollowsOpenTelemetrysConventions(t *testing.T) {
	const parent = "Traceparent: 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-"
	for name, c := range map[string]struct {
		env    scene.Env
		header string
		// want is nil if nothing is to be exported.
		want []string
	}{
		"a hit with the random flag": {scene.Env{"OTEL_SERVICE_NAME": "shop-bff"}, parent + "03", []string{"shop-bff", "http.route", "http.request.method", "GET /p/{id}", "portico; hit"}},
		"not sampled":                {nil, parent + "02", nil},
		"resource attributes":        {scene.Env{"OTEL_RESOURCE_ATTRIBUTES": "service.name=mobile,deployment.environment.name=staging"}, parent + "01", []string{"mobile", "staging"}},
		"a sampler":                  {scene.Env{"OTEL_TRACES_SAMPLER": "always_on"}, "X-None: 1", []string{"GET api"}},
		"switched off":               {scene.Env{"OTEL_SDK_DISABLED": "TRUE"}, parent + "01", nil},
	} {
		t.Run(name, func(t *testing.T) {
			var mu sync.Mutex
			var exported strings.Builder
			collector := scene.NewOrigin(t)
			collector.Handle("/v1/traces", func(_ http.ResponseWriter, r *http.Request) {
				mu.Lock()
				defer mu.Unlock()
				_, _ = io.Copy(&exported, r.Body)
			})
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
			for name, value := range c.env {
				t.Setenv(name, value)
			}
			origin, p := stage(t, apiConfig(notified, item))
			origin.JSON("/p/secret", `1`)
			p.Get("/p/secret", c.header).Is(200)
			p.Get("/p/secret", c.header).Is(200)
			p.Stop()

			mu.Lock()
			defer mu.Unlock()
			if strings.Contains(exported.String(), "secret") || c.want == nil && exported.Len() > 0 {
				t.Errorf("it exported %q", exported.String())
			}
			for _, want := range c.want {
				if !strings.Contains(exported.String(), want) {
					t.Errorf("no span has %q", want)
				}
			}
		})
	}
}
