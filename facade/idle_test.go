package facade_test

import (
	"fmt"
	"io"
	"strings"
	"testing"
)

func TestAConnectionIsClosedAfterTheIdleLimit(t *testing.T) {
	_, p := stage(t, "limits: {idle: 50ms, read: 1h}\n"+apiConfig(notified, item))
	conn := dial(t, p)
	fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: x\r\n\r\n")
	if answer, err := io.ReadAll(conn); err != nil || !strings.HasPrefix(string(answer), "HTTP/1.1 200") {
		t.Errorf("got %q, %v", answer, err)
	}
	if err := p.ReloadWith("limits: {read: 1h}\n" + apiConfig(notified, item)); err == nil || !strings.Contains(err.Error(), "limits.idle needs a restart") {
		t.Errorf("a reload gave %v", err)
	}
}
