package facade_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/fixtures/scene"
)

// silentShop changes every tenth of its documents when told to, and announces nothing.
type silentShop struct {
	p         *scene.Portico
	origin    *scene.Origin
	documents int
	changed   atomic.Bool
}

func (s *silentShop) document(id int) string {
	return fmt.Sprintf(`{"id":%d,"changed":%v}`, id, id%10 == 0 && s.changed.Load())
}

// newSilentShop serves /items/N by the endpoint, from a document at each path or from a batch at /lookup.
func newSilentShop(t *testing.T, documents int, config, path string) *silentShop {
	s := &silentShop{documents: documents}
	s.origin, s.p = stage(t, config)
	for id := range documents {
		serve := func(w http.ResponseWriter, r *http.Request) { scene.WriteJSON(w, r, s.document(id)) }
		s.origin.Handle(fmt.Sprintf(path, id), serve)
		s.origin.Handle(fmt.Sprint("/lookup?id=", id), serve)
	}
	return s
}

// wrongPages asks for every page.
func (s *silentShop) wrongPages() (wrong int) {
	for id := range s.documents {
		if s.p.Get(fmt.Sprint("/items/", id)).Is(200).Body != s.document(id) {
			wrong++
		}
	}
	return wrong
}

func TestOneFindingRepairsItsWholePattern(t *testing.T) {
	for _, c := range []struct{ endpoint, path, pattern string }{
		{"{get: 'api:/p/{id}'}", "/p/%d", "/p/{id}"},
		{"{get: 'api:/users/u{id}/profile'}", "/users/u%d/profile", "/users/{id}/profile"},
		{"{get: 'api:/lookup{?id}', batch: {var: id, key: id, resource: '/p/{id}'}}", "/p/%d", "/p/{id}"},
	} {
		t.Run(c.pattern, func(t *testing.T) {
			t.Parallel()
			config := "limits: {timeout: 30s}\nnotifications: {max_lag: 20ms}\n" + apiConfig(notified+", audit: 10ms", "GET /items/{id}: "+c.endpoint)
			s := newSilentShop(t, 300, config, c.path)
			s.wrongPages()
			s.changed.Store(true)
			poll.Eventually(t, "the audit finds a change", func() bool { return len(s.p.Status().Findings) > 0 })
			poll.Eventually(t, "every page is right", func() bool { return s.wrongPages() == 0 })
			status := s.p.Status()
			if got := status.Findings[0].Pattern; got != c.pattern || !strings.Contains(s.p.Log(), c.pattern) {
				t.Errorf("the pattern is %s", got)
			}
			if missed := status.Upstreams[0].Missed; missed >= 30 {
				t.Errorf("the audit had to find all %d changes one by one", missed)
			}
		})
	}
}

func TestARepairReachesPersonalCopiesAndLeavesOtherPatterns(t *testing.T) {
	origin, p := stage(t, "notifications: {max_lag: 20ms}\n"+apiConfig(notified+", audit: 10ms, forward: [X-Api-Key]", anyPath))
	for _, path := range []string{"/p/1", "/p/2", "/q/1"} {
		origin.JSON(path, `"old"`, "Cache-Control: max-age=3600")
	}
	p.Get(pageAt("/p/1")).Says("old")
	for _, path := range []string{"/p/2", "/q/1"} {
		p.Get(pageAt(path), "X-Api-Key: secret").Says("old")
	}
	origin.Calls()
	for _, path := range []string{"/p/1", "/p/2", "/q/1"} {
		origin.JSON(path, `"new"`, "Cache-Control: max-age=3600")
	}
	poll.Eventually(t, "the audit finds the change", func() bool { return len(p.Status().Findings) > 0 })
	for _, call := range origin.Calls() {
		if call.Header.Get("X-Api-Key") != "" {
			t.Errorf("the audit sent a caller's credential to %s", call.URI)
		}
	}
	poll.Eventually(t, "the personal copy is repaired", func() bool { return p.Get(pageAt("/p/2"), "X-Api-Key: secret").Body == `"new"` })
	p.Get(pageAt("/q/1"), "X-Api-Key: secret").Says("old")
}

func TestWithDefaultSettingsUnannouncedChangesAreRepairedWithinAMinute(t *testing.T) {
	if os.Getenv("PORTICO_LONG") == "" {
		t.Skip("takes up to 90 s: export PORTICO_LONG=1")
	}
	// The comment keeps the harness from turning the audit off.
	s := newSilentShop(t, 5000, "# audit\n"+apiConfig("notified: true", "GET /items/{id}: {get: 'api:/p/{id}'}"), "/p/%d")
	use := func(d time.Duration) {
		for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(time.Second) {
			s.wrongPages()
		}
	}
	use(6 * time.Second)
	s.wrongPages()

	s.origin.Calls()
	quiet := time.Now()
	use(15 * time.Second)
	calls, took := s.origin.Calls(), time.Since(quiet)
	t.Logf("%d calls in %v while nothing changed", len(calls), took)
	if len(calls) == 0 || len(calls) > int(took.Seconds())+1 {
		t.Error("want about one a second")
	}
	for _, call := range calls {
		if call.Status != http.StatusNotModified {
			t.Errorf("%s was answered %d", call.URI, call.Status)
		}
	}

	s.changed.Store(true)
	changed := time.Now()
	for ; s.wrongPages() > 0; time.Sleep(time.Second) {
		if time.Since(changed) > time.Minute {
			t.Fatal("pages are still wrong after a minute")
		}
	}
	t.Logf("every page was right after %v, %d findings and %d calls", time.Since(changed), s.p.Status().Upstreams[0].Missed, len(s.origin.Calls()))
}
