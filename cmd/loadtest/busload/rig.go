package busload

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"

	"github.com/valyala/fasthttp"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/fixtures/apache"
	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/process"
)

const (
	rootToken = "busload-root-token"
	token     = "busload-client-token"
	uuid      = "busload-callback"

	config = `
bus: {listen: %q, root_token: %q, callbacks: [%q]}
notifications: {kafka: {brokers: [%q], topics: [changes]}}
`
)

// rig is everything that a measurement needs, running.
type rig struct {
	bus, idle *endpoint
	callback  string
	arrivals  arrivals
	cleanups  []func()
}

// startRig returns a rig to close even if it fails.
func startRig(binary string) (*rig, error) {
	r := &rig{}
	if !apache.Available() {
		return r, errors.New("it needs Apache Kafka: export PORTICO_KAFKA_LIBS=$(.ci/kafka)")
	}
	kafka, err := apache.Start(broker.Options{})
	if err != nil {
		return r, err
	}
	subscriber := httptest.NewServer(bus.Receiver(uuid, r.arrivals.note))
	r.callback, r.cleanups = subscriber.URL, []func(){kafka.Close, subscriber.Close}
	if err := r.startIdle(); err != nil {
		return r, err
	}
	return r, r.startBus(binary, kafka.Addrs()[0])
}

func (r *rig) startIdle() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	go func() {
		// It ends with the listener, and a failure shows in the clients.
		_ = fasthttp.Serve(listener, func(c *fasthttp.RequestCtx) { c.SetStatusCode(http.StatusNoContent) })
	}()
	r.idle, r.cleanups = newEndpoint(listener.Addr().String(), token), append(r.cleanups, func() { _ = listener.Close() })
	return nil
}

func (r *rig) startBus(binary, kafka string) (err error) {
	if binary == "" {
		if binary, err = process.Build("portico"); err != nil {
			return err
		}
	}
	addrs, err := process.FreeAddrs(1)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "busload")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	file := filepath.Join(dir, "bus.yaml")
	if err := os.WriteFile(file, fmt.Appendf(nil, config, addrs[0], rootToken, r.callback, kafka), 0o600); err != nil {
		return err
	}
	p, err := process.Start(process.Options{Path: binary, Args: []string{"bus", "--config", file}})
	if err != nil {
		return err
	}
	r.bus, r.cleanups = newEndpoint(addrs[0], token), append(r.cleanups, p.Kill)
	if err := p.WaitOutput("bus ready"); err != nil {
		return err
	}
	return newEndpoint(addrs[0], rootToken).call("POST", "/api_tokens", fmt.Sprintf(`{"name":"busload","token":%q}`, token))
}

func (r *rig) subscribe() error {
	return r.bus.call("POST", "/subscription", fmt.Sprintf(`{"topics":["items"],"callback":%q,"uuid":%q,"timeout":0}`, r.callback, uuid))
}

func (r *rig) close() {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
}
