package closedloop_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/portico-bff/portico/cmd/loadtest/closedloop"
)

func TestEveryAnswerIsReadWholeAndCounted(t *testing.T) {
	const size = 200_000 // more than the read buffer
	var served atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		served.Add(1)
		switch r.URL.Path {
		case "/sized":
			w.Header().Set("Content-Length", fmt.Sprint(size))
		case "/unchanged":
			w.WriteHeader(http.StatusNotModified)
		}
		_, _ = w.Write([]byte(strings.Repeat("x", size)))
	}))
	defer server.Close()
	run := func(path string, status int) (closedloop.Result, error) {
		served.Store(0)
		return closedloop.Run(t.Context(), closedloop.Load{
			Addr: server.Listener.Addr().String(), Connections: 3, Count: 20, Status: status,
			Requests: closedloop.Cycle(1, func(int) []byte { return closedloop.Get(path) }),
		})
	}

	for _, c := range []struct {
		path   string
		status int
		bytes  int64
	}{{"/sized", 200, 20 * size}, {"/chunked", 200, 20 * size}, {"/unchanged", 304, 0}} {
		result, err := run(c.path, c.status)
		if err != nil || served.Load() != 20 || len(result.Latencies) != 20 || result.Bytes != c.bytes || !slices.IsSorted(result.Latencies) {
			t.Errorf("%s: %d served, result %+v, error %v", c.path, served.Load(), result, err)
		}
	}
	if _, err := run("/unchanged", 200); err == nil || !strings.Contains(err.Error(), "304") {
		t.Errorf("an unexpected status gives %v", err)
	}
}
