package main

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"github.com/portico-bff/portico/fixtures/scene"
)

func TestOnlySIGTERMWaitsForLoadBalancers(t *testing.T) {
	origin, file := scene.NewOrigin(t), filepath.Join(t.TempDir(), "portico.yaml")
	origin.JSON("/p", `1`)
	yaml := "listen: 127.0.0.1:0\nadmin: {listen: '127.0.0.1:0'}\nlimits: {drain_delay: 1h, timeout: 30s}\n" +
		"upstreams: {api: {url: '" + origin.URL + "', timeout: 30s}}\nendpoints: {GET /p: {get: 'api:/p'}}\n"
	if err := os.WriteFile(file, []byte(yaml), 0o600); err != nil {
		t.Fatal(err)
	}
	interrupted := start(t, "msg=listening", "serve", "--config", file)
	if err := errors.Join(interrupted.Signal(os.Interrupt), interrupted.Wait()); err != nil {
		t.Errorf("Ctrl-C: %v\n%s", err, interrupted.Output())
	}

	server := start(t, "msg=listening", "serve", "--config", file)
	addrs := regexp.MustCompile(`addr=(\S+) admin=(\S+)`).FindStringSubmatch(server.Output())
	if err := errors.Join(server.Signal(syscall.SIGTERM), server.WaitOutput("draining")); err != nil {
		t.Fatal(err)
	}
	expectRun(t, 1, []string{"health", "http://" + addrs[2] + "/readyz"}, "503")
	response := must[*http.Response](t)(http.Get("http://" + addrs[1] + "/p")) //nolint:bodyclose // the next line does
	if response.Body.Close(); response.StatusCode != http.StatusOK || !response.Close {
		t.Errorf("while unready: %s, closing the connection: %v", response.Status, response.Close)
	}
	if err := server.Signal(syscall.SIGTERM); err != nil || server.Wait() == nil {
		t.Errorf("a second signal did not cut the drain short: %v", err)
	}
}
