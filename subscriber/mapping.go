package subscriber

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/internal/kafka/tail"
	"github.com/portico-bff/portico/internal/mapping"
)

const (
	// maxURLs bounds the events that one record can become.
	maxURLs = 100_000
	// maxArrayDepth bounds how far arrays within arrays are searched for values.
	maxArrayDepth = 8
)

// keyRoot starts a path at the record's key, not its value.
const keyRoot = "$key"

// readMapped gives apply one event for each combination of the values that m finds in r.
func readMapped(m *mapping.Mapping, r tail.Record, apply func(bus.Event)) error {
	source := record{key: parseDocument(r.Key), value: parseDocument(r.Value)}
	kind := bus.Update
	switch {
	case r.Value == nil:
		// A tombstone has only its key to say what is gone.
		source.value, kind = source.key, bus.Delete
	case !source.value.whole.IsObject() && !source.value.whole.IsArray():
		return errors.New("its value is not a JSON object or array")
	default:
		if words := source.values(m.Type); len(words) > 0 {
			kind = typeOf(words[0])
		}
	}

	values, combinations := make([][]string, len(m.Vars)), 1
	for i, v := range m.Vars {
		values[i] = source.values(v.Paths)
		combinations *= len(values[i])
		switch {
		case combinations == 0 && r.Value == nil:
			return nil // Debezium follows each delete with a tombstone
		case combinations == 0:
			return fmt.Errorf("it has no value for {%s} at %s", v.Name, strings.Join(v.Paths, " or "))
		case combinations > maxURLs:
			return fmt.Errorf("it names more than %d URLs", maxURLs)
		}
	}

	var failure error
	chosen := make([]string, len(values))
	for n := range combinations {
		for i, options := range values {
			chosen[i], n = options[n%len(options)], n/len(options)
		}
		if event, err := eventFor(m, kind, chosen); err != nil {
			failure = err
		} else {
			apply(event)
		}
	}
	return failure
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

type record struct{ key, value document }

// document is a key or a value. payload is set inside Kafka Connect's envelope.
type document struct{ whole, payload gjson.Result }

func parseDocument(raw []byte) (d document) {
	text := string(bytes.TrimSpace(bytes.TrimPrefix(raw, []byte("\uFEFF"))))
	if text == "" || !strings.ContainsRune(`{["`, rune(text[0])) {
		return document{whole: gjson.Result{Type: gjson.String, Str: text}} // a plain key
	}
	d.whole = gjson.Parse(text)
	if d.whole.Get("schema").Exists() {
		d.payload = d.whole.Get("payload")
	}
	return d
}

// get returns what is at path; the empty path is the document itself.
func (d document) get(path string) gjson.Result {
	found := d.payload
	if path != "" {
		found = found.Get(path)
	}
	switch {
	case found.Exists():
		return found
	case path == "":
		return d.whole
	}
	return d.whole.Get(path)
}

// values returns the distinct values at paths, in the order found.
func (r record) values(paths []string) (values []string) {
	seen := map[string]bool{"": true}
	var collect func(found gjson.Result, depth int)
	collect = func(found gjson.Result, depth int) {
		text := found.Str
		switch {
		case found.IsArray() && depth < maxArrayDepth:
			for _, element := range found.Array() {
				collect(element, depth+1)
			}
		case found.Type == gjson.Number, found.IsBool():
			text = found.Raw // never through float64
		}
		if !seen[text] {
			seen[text], values = true, append(values, text)
		}
	}
	for _, path := range paths {
		if rest, ok := strings.CutPrefix(path, keyRoot); ok && (rest == "" || rest[0] == '.') {
			collect(r.key.get(strings.TrimPrefix(rest, ".")), 0)
		} else {
			collect(r.value.get(path), 0)
		}
	}
	return values
}
