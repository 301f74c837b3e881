package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/fixtures/process"
	"github.com/portico-bff/portico/fixtures/scene"
	"github.com/portico-bff/portico/fixtures/shop"
)

func must[T any](t *testing.T) func(T, error) T {
	return func(value T, err error) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func binary(t *testing.T) string { return must[string](t)(process.Build("portico")) }

// start runs the binary in an empty folder, far from the checkout.
func start(t *testing.T, ready string, args ...string) *process.Process {
	t.Helper()
	p := must[*process.Process](t)(process.Start(process.Options{Path: binary(t), Args: args, Dir: t.TempDir()}))
	t.Cleanup(p.Kill)
	if err := p.WaitOutput(ready); err != nil {
		t.Fatal(err)
	}
	return p
}

// expectRun fails unless the command exits with status and prints each text.
func expectRun(t *testing.T, status int, args []string, texts ...string) {
	t.Helper()
	command := exec.Command(binary(t), args...)
	output, err := command.CombinedOutput()
	if exit := new(exec.ExitError); err != nil && !errors.As(err, &exit) {
		t.Fatal(err)
	}
	for _, text := range append(texts, "") {
		if command.ProcessState.ExitCode() != status || !strings.Contains(string(output), text) {
			t.Fatalf("portico %v exited with %d, want %d and %q:\n%s", args, command.ProcessState.ExitCode(), status, text, output)
		}
	}
}

func fetch(method, url, body string) (string, error) {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, content)
	}
	return string(content), err
}

func TestTheDemoDoesWhatItPrints(t *testing.T) {
	demo := start(t, "Ctrl-C", "demo", "--port=0", "--shop-port=0")
	printed := func(pattern string) []string { return regexp.MustCompile(pattern).FindStringSubmatch(demo.Output()) }
	search, put := printed(`curl -i '(\S+)'`)[1], printed(`-d '(.*)' ((http://[^/]+)(\S+))`)
	text, products := must[string](t), shop.Remote(put[3])

	page := text(fetch("GET", search, ""))
	if photos := gjson.Get(page, "items.#.photo.url|#").Int(); photos != 20 || text(fetch("GET", search, "")) != page {
		t.Fatalf("%d photos in %s", photos, page)
	}
	text(fetch("PUT", put[2], put[1]))
	poll.Eventually(t, "the price changes", func() bool { return gjson.Get(text(fetch("GET", search, "")), "items.0.price").Raw == "12.5" })
	if calls := must[[]string](t)(products.Requests()); len(calls) != 22 || calls[21] != "GET "+put[4] {
		t.Errorf("want 20 reads, the write and one more read; got %v", calls)
	}
	if err := demo.Stop(); err != nil {
		t.Errorf("%v\n%s", err, demo.Output())
	}
}

func writeConfig(t *testing.T, path, origin, fields string) {
	t.Helper()
	yaml := "listen: 127.0.0.1:0\nadmin: {listen: '127.0.0.1:0', token: t0ken}\nupstreams:\n  api: {url: '" + origin + "', notified: true, settle: 0s, timeout: 30s}\n" +
		"endpoints:\n  GET /p/{id}:\n    get: api:/p/{id}\n    timeout: 30s\n    " + fields + "\nlimits: {drain_delay: 10ms}\n"
	if err := os.WriteFile(path, []byte(yaml), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestCheckAndExplainWorkFromAFileAlone(t *testing.T) {
	origin, file := scene.NewOrigin(t), filepath.Join(t.TempDir(), "portico.yaml")
	origin.JSON("/p/1", `{"name": "oak"}`)
	writeConfig(t, file, origin.URL, "feilds: {name: name}")
	expectRun(t, 1, []string{"check", "--config", file}, file+`:9: unknown key "feilds"; did you mean "fields"?`)
	expectRun(t, 1, []string{"serve", "--config", file}, file+":9:")
	expectRun(t, 1, []string{"check", "--config", file + ".missing"}, "no such file")

	writeConfig(t, file, origin.URL, "fields: {name: name, cost: prize}")
	expectRun(t, 0, []string{"check", "--config", file}, "is valid", "GET /p/{id}")
	origin.Expect()
	expectRun(t, 0, []string{"explain", "--config", file, "/p/1"}, `"name": "oak"`, "api:/p/1  miss 200", "matched nothing: cost: prize")
	expectRun(t, 1, []string{"explain", "--config", file, "/p/2"}, "404 Not Found")
	expectRun(t, 1, []string{"notify", "--config", file, "update", "http://elsewhere.test/p/1"}, "evicts nothing")
	expectRun(t, 0, []string{"version"}, "portico ")
	expectRun(t, 0, nil, "portico demo")
}

func TestASecondConfigFileIsRefusedRatherThanReplacingTheFirst(t *testing.T) {
	good := filepath.Join(t.TempDir(), "good.yaml")
	writeConfig(t, good, "http://127.0.0.1:1", "fields: {name: name}")
	const usageError = 1
	expectRun(t, usageError, []string{"check", "-c", "broken.yaml", "-c", good}, "--config takes one file")
	expectRun(t, usageError, []string{"openapi", "--config=broken.yaml", "-c", good}, "--config takes one file")
	t.Setenv("PORTICO_CONFIG", "broken.yaml")
	expectRun(t, 0, []string{"check", "-c", good}, "is valid")
}

func TestServeReloadsOnSIGHUPAndDrainsOnSIGTERM(t *testing.T) {
	origin, file, text := scene.NewOrigin(t), filepath.Join(t.TempDir(), "portico.yaml"), must[string](t)
	origin.JSON("/p/1", `{"a": 1, "b": 2}`)
	writeConfig(t, file, origin.URL, "fields: {v: a}")
	server := start(t, "msg=listening", "serve", "--config", file)
	addrs := regexp.MustCompile(`addr=(\S+) admin=(\S+)`).FindStringSubmatch(server.Output())
	page, admin := "http://"+addrs[1]+"/p/1", []string{"--admin", addrs[2], "--token", "t0ken"}
	text(fetch("GET", page, ""))

	var reloaded atomic.Bool
	var asking sync.WaitGroup
	asking.Go(func() {
		for !reloaded.Load() && t.Context().Err() == nil {
			if _, err := fetch("GET", page, ""); err != nil {
				t.Errorf("during a reload: %v", err)
				return
			}
		}
	})
	for _, step := range [][2]string{{"fields: {v: b}", "msg=reloaded"}, {"fields: [", "reload refused"}} {
		writeConfig(t, file, origin.URL, step[0])
		if err := errors.Join(server.Signal(syscall.SIGHUP), server.WaitOutput(step[1])); err != nil {
			t.Fatal(err)
		}
		if got := text(fetch("GET", page, "")); got != `{"v":2}` {
			t.Errorf("after %q the page is %s", step[0], got)
		}
	}
	reloaded.Store(true)
	asking.Wait()
	origin.Expect("/p/1")

	expectRun(t, 0, []string{"health", "http://" + addrs[2] + "/readyz"})
	expectRun(t, 0, append([]string{"explain", "/p/1"}, admin...), "api:/p/1  hit 200", "clients get a kept page")
	expectRun(t, 1, []string{"notify", "--admin", addrs[2], "update", origin.URL + "/p/1"}, "401")
	expectRun(t, 1, append([]string{"notify", "changed", origin.URL + "/p/1"}, admin...), "update")
	expectRun(t, 0, append([]string{"notify", "Update", origin.URL + "/p/1"}, admin...))

	hold := origin.Hold("/p/1")
	asking.Go(func() {
		if got, err := fetch("GET", page, ""); got != `{"v":2}` {
			t.Errorf("the request in flight got %s, %v", got, err)
		}
	})
	hold.Await()
	if err := errors.Join(server.Signal(syscall.SIGTERM), server.WaitOutput("draining")); err != nil {
		t.Fatal(err)
	}
	hold.Release()
	asking.Wait()
	if err := server.Wait(); err != nil {
		t.Errorf("%v\n%s", err, server.Output())
	}
}
