package writes

import (
	"net/http"
	"slices"
	"strings"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/facade/writes/ledger"
	"github.com/portico-bff/portico/upstreams"
)

// changes lists what a write may have changed (RFC 9111 §4.4, RFC 9875 §3). This
// one list is evicted here, stored in the ledger and published.
func (u *Setup) changes(w upstreams.Write, answer upstreams.Answer, refused bool) (changes []ledger.Change) {
	add := func(kind bus.Type, target upstreams.Target, groups []string) {
		// An event reaches every query, and a query may hold a secret.
		announced, _, _ := strings.Cut(target.Announced(), "?")
		if !slices.ContainsFunc(changes, func(c ledger.Change) bool { return c.URL == announced }) {
			changes = append(changes, ledger.Change{Type: string(kind), URL: announced, Groups: groups})
		}
	}
	kind := bus.Update
	if w.Method == http.MethodDelete && !refused {
		kind = bus.Delete
	}
	add(kind, w.Target, upstreams.Groups(answer.Header, "Cache-Group-Invalidation"))
	add(kind, answer.Target, nil)
	if kind = bus.Update; answer.Status == http.StatusCreated {
		kind = bus.Create
	}
	for _, name := range []string{"Location", "Content-Location"} {
		if link := answer.Header.Get(name); link != "" {
			if named, err := u.set.Resolve(answer.Target, link); err == nil {
				add(kind, named, nil)
			}
		}
	}
	return changes
}

func (u *Setup) evict(change ledger.Change) {
	u.set.Evict(upstreams.Change{URL: change.URL, Deleted: change.Type == string(bus.Delete), Groups: change.Groups})
}
