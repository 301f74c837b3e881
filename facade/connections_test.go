package facade_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/fixtures/scene"
)

const createItem = "POST /p: {send: 'POST api:/p'}"

// The worst case of a server that closes idle connections after a second: each close crosses a request.
func TestAWriteAvoidsAConnectionThatMayBeClosing(t *testing.T) {
	t.Parallel()
	var lastUsed sync.Map
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if last, used := lastUsed.Swap(r.RemoteAddr, time.Now()); used && time.Since(last.(time.Time)) > time.Second {
			panic(http.ErrAbortHandler)
		}
		fmt.Fprint(w, `1`)
	}))
	t.Cleanup(service.Close)
	p := scene.Start(t, apiConfig(patient, item, createItem), scene.Env{"API": service.URL})
	p.Do(t.Context(), "POST", "/p", "{}").Shows(`1`)
	p.Get("/p/1").Shows(`1`)
	time.Sleep(1100 * time.Millisecond) // the idleness is the input
	p.Do(t.Context(), "POST", "/p", "{}").Shows(`1`)
}

func TestAnIdleConnectionIsClosedBeforeTheServersKeepAliveTimeout(t *testing.T) {
	t.Parallel()
	var closed atomic.Int64
	service := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Keep-Alive", "max=100, timeout=2")
		fmt.Fprint(w, `1`)
	}))
	service.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			closed.Add(1)
		}
	}
	service.Start()
	t.Cleanup(service.Close)
	p := scene.Start(t, apiConfig(patient, item), scene.Env{"API": service.URL})
	p.Get("/p/1").Shows(`1`)
	p.Get("/p/2").Shows(`1`)
	poll.Eventually(t, "Portico closes the connection", func() bool { return closed.Load() > 0 })
}
