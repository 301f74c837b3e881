package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/portico-bff/portico/fixtures/process"
)

// loadtest runs the real command in a new folder, and returns that folder and the output.
func loadtest(t *testing.T, args ...string) (dir, output string, err error) {
	t.Helper()
	binary, err := process.Build("loadtest")
	if err != nil {
		t.Fatal(err)
	}
	dir = t.TempDir()
	running, err := process.Start(process.Options{Path: binary, Args: args, Dir: dir})
	if err != nil {
		t.Fatal(err)
	}
	err = running.Wait()
	return dir, running.Output(), err
}

// expectRun checks what a command prints and draws. It checks no timing, so a busy machine cannot fail it.
func expectRun(t *testing.T, command, chart string, patterns ...string) {
	t.Helper()
	portico, err := process.Build("portico")
	if err != nil {
		t.Fatal(err)
	}
	dir, output, err := loadtest(t, append(strings.Fields(command), "--portico", portico)...)
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(output) {
			t.Errorf("%s: nothing matches %s in:\n%s", command, pattern, output)
		}
	}
	if drawn, err := os.ReadFile(filepath.Join(dir, chart)); chart != "" && !strings.Contains(string(drawn), "<svg") {
		t.Errorf("%s is no chart: %v", chart, err)
	}
}

func TestTheFiveScenarios(t *testing.T) {
	expectRun(t, "--duration=300ms --rate=100 --uncached-rate=10 --latency=1ms", "loadtest-latency.svg",
		`^sequential, uncached .* 123 \(41.0 a page\)`, `^parallel, uncached .* 123 \(41.0 a page\)`, `^cold .* 123 \(41.0 a page\)`,
		`^cached  +30 `, `^cached, 20 changes/s  +30 `)
}

func TestPorticoAndAHandWrittenBFFGiveEqualPersonalPages(t *testing.T) {
	expectRun(t, "screens --server-cpu= --searches=20 --users=30 --rounds=1 --duration=500ms", "",
		`equal JSON on 30 pages, which mark [1-9]\d* favourites`, `^CPU, Portico / hand-written BFF +\d`, `MiB in \d+ entries`, `^CPU, computed / copied +\d`)
}

func TestBadArgumentsAreNamed(t *testing.T) {
	for command, want := range map[string]string{
		"--rate=0":             "above zero",
		"paths gzipped":        "must be one of",
		"bus --rate=0":         "above zero",
		"peers --rounds=0":     "above zero",
		"aim localhost/search": "is no URL",
	} {
		if _, output, err := loadtest(t, strings.Fields(command)...); err == nil || !strings.Contains(output, want) {
			t.Errorf("%s: %v\n%s", command, err, output)
		}
	}
}

func TestTheComparisons(t *testing.T) {
	if os.Getenv("PORTICO_PEERS") == "" {
		t.Skip("set PORTICO_PEERS=1 to run: it needs Linux, two cores, varnishd and nginx")
	}
	const brief = " --rounds=1 --duration=300ms"
	expectRun(t, "peers"+brief, "loadtest-peers.svg", "same JSON", `^CPU, Varnish ESI / Portico +\d`)
	expectRun(t, "paths gzip 304 signed-in new-page large wide"+brief, "", `^CPU a product, new, 200 / 20 +\d`)
	expectRun(t, "failures dead"+brief, "", `^500 +500 `)
	expectRun(t, "soak --duration=1s --cache-mib=8", "loadtest-soak.svg", `^peak resident MiB +\d`)
}
