package subscriber

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/cockroachdb/apd/v3"
	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/internal/mapping"
)

// maxArrayDepth bounds how far arrays within arrays are searched for values.
const maxArrayDepth = 8

// unavailable is what Debezium sends for a large column that did not change.
const unavailable = "__debezium_unavailable_value"

// base64Decimal matches what a decimal of up to 15 bytes looks like without its schema.
var base64Decimal = regexp.MustCompile(`^([A-Za-z0-9+/]{4}){0,4}[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]{2}$`)

// values are the ways in which a URL may spell what a variable's paths found.
type values struct {
	// list is distinct, in the order found.
	list []string
	seen map[string]bool
	// incomplete says why the record may concern other values too.
	incomplete error
	// unexpected says why a value may not be spelt as URLs spell it.
	unexpected error
}

func (v *values) add(text string) {
	if v.seen == nil {
		v.seen = map[string]bool{"": true}
	}
	if !v.seen[text] {
		v.seen[text], v.list = true, append(v.list, text)
	}
}

// valuesAt collects what is at each of paths.
func (r *record) valuesAt(paths []mapping.Path) (v values) {
	for _, path := range paths {
		if path.Part == mapping.Header {
			v.add(r.Header(path.Within))
			continue
		}
		part, within := "value", path.Within
		var d document
		switch {
		case path.Part == mapping.Key:
			part, d = "key", r.decodedKey()
		case r.tombstone(): // it has only its key to say what is gone
			part, d, within = "key", r.decodedKey(), cmp.Or(path.InRow, within)
		default:
			d = r.decodedValue()
		}
		if within == "" {
			v.add(d.integer)
		}
		if d.err != nil {
			v.incomplete = fmt.Errorf("its %s %w", part, d.err)
			continue
		}
		found := d.get(within)
		if path.Row == mapping.Before && !r.tombstone() && r.lacksOldValue(path, found) {
			v.incomplete = fmt.Errorf("it lacks the old value of %s: on PostgreSQL, run ALTER TABLE … REPLICA IDENTITY FULL; on MongoDB, turn on pre-images", path.InRow)
			continue
		}
		if schema := d.schemaAt(within); found.Type != gjson.Null && !spelledAsInURLs(schema) {
			v.incomplete = fmt.Errorf("%s is of the type %s, which URLs spell in many ways: map a text or number column", path, cmp.Or(schema.Get("name").Str, "bytes"))
		}
		c := collector{values: &v, path: path, guessDecimals: !d.typed && r.changedRow()}
		c.collect(found, 0)
	}
	return v
}

// spelledAsInURLs is false for bytes, which Kafka Connect sends in base64, and
// for dates and times, which it sends as counts from 1970.
func spelledAsInURLs(schema gjson.Result) bool {
	name := schema.Get("name").Str
	if strings.HasSuffix(name, "Decimal") {
		return true
	}
	return schema.Get("type").Str != "bytes" && !strings.HasPrefix(name, "io.debezium.time.") && !strings.HasPrefix(name, "org.apache.kafka.connect.data.")
}

// collector adds what one path found.
type collector struct {
	*values
	path mapping.Path
	// guessDecimals is for Debezium without schemas, where "AYag" is text or 100000.
	guessDecimals bool
}

func (c collector) collect(found gjson.Result, depth int) {
	found = unquote(found)
	switch {
	case depth > maxArrayDepth:
		c.incomplete = fmt.Errorf("%s nests more than %d deep", c.path, maxArrayDepth)
	case found.IsArray():
		for _, element := range found.ForEach {
			c.collect(element, depth+1)
		}
	case found.IsObject():
		c.object(found)
	case found.Type == gjson.Number:
		c.number(found.Raw) // never through float64
	case found.IsBool():
		c.add(found.Raw)
	case found.Str == unavailable:
		c.incomplete = errors.New("Debezium left out an unchanged large column: run ALTER TABLE … REPLICA IDENTITY FULL") //nolint:staticcheck // a name
	default:
		c.text(found.Str)
	}
}

// object reads the wrappers that stand for one value.
func (c collector) object(found gjson.Result) {
	if number, ok := scaledDecimal(found); ok {
		c.number(number)
		return
	}
	for name, member := range found.ForEach {
		switch name.Str { // MongoDB's extended JSON
		case "$oid", "$uuid":
			c.add(member.Str)
			return
		case "$numberInt", "$numberLong", "$numberDouble", "$numberDecimal":
			c.number(member.Str)
			return
		}
	}
	c.incomplete = fmt.Errorf("%s is an object, which gives no value: map one of its members", c.path)
}

// number adds 7.50 as it is written and as 7.5, since a service may use either.
func (c collector) number(written string) {
	c.add(written)
	if !strings.ContainsAny(written, ".eE") || len(written) > maxDigits {
		return
	}
	if n, _, err := apd.NewFromString(written); err == nil && n.Exponent > -maxDigits && n.Exponent < maxDigits {
		n.Reduce(n)
		c.add(n.Text('f'))
	}
}

func (c collector) text(text string) {
	c.add(text)
	padded := strings.HasSuffix(text, "=")
	if !padded && !c.guessDecimals || !base64Decimal.MatchString(text) {
		return
	}
	if number, ok := decimal(text, 0); ok && (padded || number[0] != '-') {
		c.add(number)
	}
	if padded {
		c.unexpected = fmt.Errorf("%s looks like base64, and was also read as a whole number: if it is a decimal, have the converter send schemas, or set decimal.handling.mode=string", c.path)
	}
}
