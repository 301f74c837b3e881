package writes

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/facade/writes/ledger"
	"github.com/portico-bff/portico/upstreams"
)

// appended is the type of a change to a collection that only gained a member. It is
// published as an update, which is how a replica that does not know it takes it.
const appended bus.Type = "append"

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
	var named []upstreams.Target
	for _, name := range []string{"Location", "Content-Location"} {
		if link := answer.Header.Get(name); link != "" {
			if target, err := u.set.Resolve(answer.Target, link); err == nil {
				named = append(named, target)
			}
		}
	}
	created := answer.Status == http.StatusCreated
	isTarget := func(t upstreams.Target) bool { return t.Subject() == answer.Target.Subject() }
	isMember := func(t upstreams.Target) bool { return strings.HasPrefix(t.Subject(), answer.Target.Subject()+"/") }

	kind := bus.Update
	switch {
	case w.Method == http.MethodDelete && !refused:
		kind = bus.Delete
	case w.Method != http.MethodPost || slices.ContainsFunc(named, isTarget):
	case refused || created || answer.Status < 400 && slices.ContainsFunc(named, isMember):
		// Any other POST may be a bulk update.
		kind = appended
	}
	add(kind, w.Target, upstreams.Groups(answer.Header, "Cache-Group-Invalidation"))
	add(kind, answer.Target, nil)
	if kind = bus.Update; created {
		kind = bus.Create
	}
	for _, target := range named {
		add(kind, target, nil)
	}
	return changes
}

func (u *Setup) evict(change ledger.Change) {
	kind := bus.Type(change.Type)
	u.set.Evict(upstreams.Change{URL: change.URL, Deleted: kind == bus.Delete, Appended: kind == appended, Groups: change.Groups})
}

// eventsOf gives each cache group an event of its own, since an event's data is small.
func eventsOf(change ledger.Change) []bus.Event {
	var data struct {
		Groups   []string `json:"groups,omitempty"`
		Appended bool     `json:"appended,omitempty"`
	}
	event := bus.Event{Type: bus.Type(change.Type), URL: change.URL}
	if data.Appended = event.Type == appended; data.Appended {
		event.Type = bus.Update
		event.Data, _ = json.Marshal(data) // strings and booleans cannot fail
	}
	events := []bus.Event{event}
	for _, group := range change.Groups {
		data.Groups = []string{group}
		event.Data, _ = json.Marshal(data)
		events = append(events, event)
	}
	return events
}
