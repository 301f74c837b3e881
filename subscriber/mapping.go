package subscriber

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/internal/mapping"
)

// maxURLs bounds the events that one record can become.
const maxURLs = 100_000

// reading is what a record says under one Topic.
type reading struct {
	events []bus.Event
	// fault says why the events may not be all that changed, and how to fix that.
	fault error
	// doubt is set if the fault may hide changes, to URLs that fit template. The
	// empty template stands for any URL.
	doubt    bool
	template string
	// unexpected says why an event's URL may be misspelt.
	unexpected error
}

// readMapped gives one event for each combination of the values that m finds in r.
func readMapped(m *mapping.Mapping, r *record) (read reading) {
	kind := bus.Update
	if r.tombstone() {
		kind = bus.Delete
	} else if words := r.valuesAt(m.Type).list; len(words) > 0 {
		kind = typeOf(words[0])
	}

	found, known, combinations := make([][]string, len(m.Vars)), map[string]string{}, 1
	for i, variable := range m.Vars {
		v := r.valuesAt(variable.Paths)
		if len(v.list) == 0 && v.incomplete == nil {
			v.incomplete = r.noValue(variable)
		}
		if len(v.list) == 1 && v.incomplete == nil {
			known[variable.Name] = v.list[0]
		}
		read.fault, read.unexpected = cmp.Or(read.fault, v.incomplete), cmp.Or(read.unexpected, v.unexpected)
		found[i], combinations = v.list, min(combinations*len(v.list), maxURLs+1)
	}
	if combinations > maxURLs {
		combinations, read.fault = 0, fmt.Errorf("it names more than %d URLs: send smaller records", maxURLs)
	}

	chosen := make([]string, len(found))
	for n := range combinations {
		for i, options := range found {
			chosen[i], n = options[n%len(options)], n/len(options)
		}
		if event, err := eventFor(m, kind, chosen); err != nil {
			read.fault, known = err, nil
		} else {
			read.events = append(read.events, event)
		}
	}
	if read.fault != nil {
		read.doubt, read.template = true, m.Narrow(known)
	}
	return read
}

func (r *record) noValue(variable mapping.Var) error {
	if r.operation() == "t" {
		return errors.New("its table was truncated; there is nothing to fix")
	}
	paths := make([]string, len(variable.Paths))
	for i, path := range variable.Paths {
		paths[i] = path.Text
	}
	return fmt.Errorf("it has no value for {%s} at %s: fix vars, or leave such records out with when", variable.Name, strings.Join(paths, " or "))
}

// eventFor fills the template with one value for each of m.Vars.
func eventFor(m *mapping.Mapping, kind bus.Type, values []string) (bus.Event, error) {
	url, err := m.URL.Expand(func(name string) []string {
		i := slices.IndexFunc(m.Vars, func(v mapping.Var) bool { return v.Name == name })
		return values[i : i+1]
	})
	if err != nil {
		return bus.Event{}, err
	}
	event := bus.Event{Type: kind, URL: url}
	return event, event.Validate()
}

// typeOf reads an op code, or the end of a name such as ProductDeleted. What it
// does not know is an update, since evicting too much is safe. So a snapshot's
// read is a create, not a noop: the row may have changed while nobody watched.
func typeOf(word string) bus.Type {
	word = strings.ToLower(strings.TrimSpace(word))
	endsIn := func(endings ...string) bool {
		return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(word, ending) })
	}
	switch {
	case word == "c", word == "i", word == "r", endsIn("create", "created", "insert", "inserted"):
		return bus.Create
	case word == "d", endsIn("delete", "deleted"):
		return bus.Delete
	case word == string(bus.Noop):
		return bus.Noop
	}
	return bus.Update
}

// readEvent reads a native event or a CloudEvent. A tombstone deletes its key.
func readEvent(r *record) reading {
	keyed := bus.Event{Type: bus.Update, URL: string(r.Key)}
	if r.tombstone() {
		keyed.Type = bus.Delete
		if keyed.Validate() != nil {
			return reading{fault: errors.New("it has no value, and its key is no URL: give the topic a url and vars"), doubt: true}
		}
		return reading{events: []bus.Event{keyed}}
	}
	event, err := bus.ParseRecord(r.Header, r.Value)
	if err != nil {
		// The event may be inside a registry's framing, Kafka Connect's envelope or a string.
		switch value := r.decodedValue(); {
		case r.heartbeat():
			return reading{}
		case value.err != nil:
			err = fmt.Errorf("its value %w", value.err)
		case value.content.IsObject():
			event, err = bus.ParseRecord(r.Header, []byte(value.content.Raw))
		}
	}
	if err == nil {
		return reading{events: []bus.Event{event}}
	}
	err = fmt.Errorf("%w; fix the producer, give the topic a url and vars, or leave such records out with when", err)
	if keyed.Validate() == nil { // the key still says what changed
		return reading{events: []bus.Event{keyed}, fault: err}
	}
	return reading{fault: err, doubt: true}
}
