// Package docs_test checks the manual against the product.
package docs_test

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/fixtures/scene"
)

func readDoc(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// scrape returns the metrics of a façade that has built a page and run a job.
func scrape(t *testing.T) string {
	origin := scene.NewOrigin(t)
	origin.JSON("/a", "{}")
	kafka, err := broker.Start(broker.Options{Topics: []string{"changes"}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(kafka.Close)
	p := scene.Start(t, `
notifications: {kafka: {brokers: "${KAFKA}", topics: changes}}
jobs: {secret: a-secret-that-is-long-enough-for-this-test}
upstreams: {shop: {url: "${ORIGIN}", notified: true, timeout: 20s}}
limits: {timeout: 20s}
endpoints:
  GET /a: {get: "shop:/a"}
  PUT /a: {steps: ["PUT shop:/a"]}
`, scene.Env{"ORIGIN": origin.URL, "KAFKA": kafka.Addrs()[0]})
	p.Get("/a").Is(200)
	p.Do(t.Context(), "PUT", "/a", "{}").Is(200)
	var metrics string
	poll.Eventually(t, "the job is counted", func() bool {
		metrics = p.Get(p.AdminURL + "/metrics").Is(200).Body
		return strings.Contains(metrics, "portico_jobs_total")
	})
	return metrics
}

func TestAlertsNameOnlyWhatIsExported(t *testing.T) {
	metrics := scrape(t)
	selectors := regexp.MustCompile(`(portico_\w+)(?:\{(\w+)=~?"([^"]+)"\})?`).FindAllStringSubmatch(readDoc(t, "alerts.yml"), -1)
	if len(selectors) == 0 {
		t.Fatal("the rules name no metric")
	}
	for _, selector := range selectors {
		for value := range strings.SplitSeq(selector[3], "|") {
			series := `(?m)^` + selector[1] + `[ {]`
			if value != "" {
				series += `.*\b` + selector[2] + `="` + value + `"`
			}
			if !regexp.MustCompile(series).MatchString(metrics) {
				t.Errorf("no series matches %s", series)
			}
		}
	}
}

func TestTheMetricsTableIsComplete(t *testing.T) {
	names := func(pattern, text string) (found []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			found = append(found, match[1])
		}
		return slices.Compact(slices.Sorted(slices.Values(found)))
	}
	exported, listed := names(`# TYPE (portico_\w+)`, scrape(t)), names("`(portico_\\w+)`", readDoc(t, "operations.md"))
	if !slices.Equal(exported, listed) {
		t.Errorf("operations.md lists\n%v, but /metrics has\n%v", listed, exported)
	}
}

func TestPromtoolAcceptsTheAlerts(t *testing.T) {
	promtool := os.Getenv("PORTICO_PROMTOOL")
	if promtool == "" {
		t.Skip("set PORTICO_PROMTOOL to Prometheus's promtool to run this")
	}
	for _, args := range [][]string{{"check", "rules", "alerts.yml"}, {"test", "rules", "testdata/alerts_test.yml"}} {
		if output, err := exec.Command(promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, output)
		}
	}
}
