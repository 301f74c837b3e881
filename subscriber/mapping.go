package subscriber

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	stduritemplate "github.com/std-uritemplate/std-uritemplate/go/v2"
	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/internal/kafka/tail"
)

const (
	// maxURLs bounds the events that one record can become.
	maxURLs = 100_000
	// maxArrayDepth bounds how far arrays within arrays are searched for values.
	maxArrayDepth = 8
)

// keyRoot starts a path at the record's key, not its value.
const keyRoot = "$key"

// Mapping turns any JSON record into events.
//
// A path is in gjson's syntax. It may list several, as in "id || productId";
// start at the record's key, as in "$key" or "$key.id"; or find an array. The
// record gives one event for each combination of the values found. Kafka
// Connect's schema envelope makes no difference, and a path into Debezium's
// "after" also reads "before", which is all that a delete has.
type Mapping struct {
	// URL is an RFC 6570 template for an absolute URL.
	URL string
	// Vars has a path for each of the template's variables.
	Vars map[string]string
	// Type is a path to what happened, such as Debezium's "op". Empty: an update.
	Type string
}

// Validate reports the first fault in m.
func (m Mapping) Validate() error {
	_, err := m.compile()
	return err
}

type mapping struct {
	template string
	names    []string
	paths    [][]string // for each of names
	kind     []string
}

func (m Mapping) compile() (*mapping, error) {
	_, err := stduritemplate.Expand(m.URL, nil)
	if err != nil {
		return nil, fmt.Errorf("url is not an RFC 6570 template: %w", err)
	}
	c := &mapping{template: m.URL, names: slices.Sorted(maps.Keys(m.Vars))}
	used := variables(m.URL)
	for _, name := range used {
		if !slices.Contains(c.names, name) {
			return nil, fmt.Errorf("url uses {%s}: give its path under vars", name)
		}
	}
	for _, name := range c.names {
		if !slices.Contains(used, name) {
			return nil, fmt.Errorf("vars has %q, which url does not use", name)
		}
		paths, err := alternatives(m.Vars[name])
		if err != nil {
			return nil, fmt.Errorf("vars: %s: %w", name, err)
		}
		c.paths = append(c.paths, paths)
	}
	if m.Type != "" {
		if c.kind, err = alternatives(m.Type); err != nil {
			return nil, fmt.Errorf("type: %w", err)
		}
	}
	// A template that starts with {+name} takes its origin from the record.
	if !strings.HasPrefix(m.URL, "{+") {
		if _, err := c.event(bus.Update, slices.Repeat([]string{"1"}, len(c.names))); err != nil {
			return nil, errors.New("url must be absolute, such as https://products.example.com/products/{id}")
		}
	}
	return c, nil
}

var (
	expression = regexp.MustCompile(`\{[^}]*\}`)
	variable   = regexp.MustCompile(`(?:\{[+#./;?&]?|,)([^,:*}]+)`)
)

func variables(template string) (names []string) {
	for _, braces := range expression.FindAllString(template, -1) {
		for _, match := range variable.FindAllStringSubmatch(braces, -1) {
			names = append(names, match[1])
		}
	}
	return names
}

func alternatives(text string) (paths []string, err error) {
	for path := range strings.SplitSeq(text, "||") {
		if path = strings.TrimSpace(path); path == "" {
			return nil, errors.New("a path is empty")
		}
		paths = append(paths, path)
		if strings.HasPrefix(strings.TrimPrefix(path, "payload."), "after.") {
			paths = append(paths, strings.Replace(path, "after.", "before.", 1))
		}
	}
	return paths, nil
}

func (m *mapping) read(r tail.Record, apply func(bus.Event)) error {
	source := record{key: parseDocument(r.Key), value: parseDocument(r.Value)}
	kind := bus.Update
	switch {
	case r.Value == nil:
		// A tombstone has only its key to say what is gone.
		source.value, kind = source.key, bus.Delete
	case !source.value.whole.IsObject() && !source.value.whole.IsArray():
		return errors.New("its value is not a JSON object or array")
	default:
		if words := source.values(m.kind); len(words) > 0 {
			kind = typeOf(words[0])
		}
	}

	values, combinations := make([][]string, len(m.names)), 1
	for i, paths := range m.paths {
		values[i] = source.values(paths)
		combinations *= len(values[i])
		switch {
		case combinations == 0 && r.Value == nil:
			return nil // Debezium follows each delete with a tombstone
		case combinations == 0:
			return fmt.Errorf("it has no value for {%s} at %s", m.names[i], strings.Join(paths, " or "))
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
		if event, err := m.event(kind, chosen); err != nil {
			failure = err
		} else {
			apply(event)
		}
	}
	return failure
}

// event fills the template with one value for each of m.names.
func (m *mapping) event(kind bus.Type, values []string) (bus.Event, error) {
	substitutions := make(stduritemplate.Substitutions, len(values))
	for i, name := range m.names {
		substitutions[name] = values[i]
	}
	url, err := stduritemplate.Expand(m.template, substitutions)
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
