package subscriber

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math/big"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/internal/jsondepth"
)

// maxDepth bounds how deeply the JSON in a record may nest.
const maxDepth = 200

// document is a record's key or value, as JSON.
type document struct {
	// content is what the producer meant: inside any envelope or string, with decimals as numbers.
	content gjson.Result
	// schema is set if Kafka Connect's envelope gave one.
	schema gjson.Result
	// typed means that a schema has told text from decimals.
	typed bool
	// integer is set for a key that may come from LongSerializer or IntegerSerializer.
	integer string
	// err says why there is no content.
	err error
}

var errBinary = errors.New("is neither JSON nor text: send JSON, or Avro with a schema registry")

// parseText reads JSON. Any other text is a string, as a plain key is.
func parseText(raw []byte) (d document) {
	raw = bytes.TrimSpace(bytes.TrimPrefix(raw, []byte("\uFEFF")))
	var ok bool
	if d.content, ok = parseJSON(raw); !ok {
		if !isText(raw) {
			return document{err: errBinary}
		}
		return document{content: gjson.Result{Type: gjson.String, Str: string(raw)}}
	}
	if schema := d.content.Get("schema"); schema.Exists() {
		if payload := d.content.Get("payload"); payload.Exists() {
			d.content, d.schema, d.typed = payload, schema, schema.IsObject()
			if strings.Contains(schema.Raw, "Decimal") {
				d.content = gjson.ParseBytes(appendWithDecimals(nil, payload, schema))
			}
		}
	}
	d.content = unquote(d.content)
	return d
}

// parseJSON reads an object, an array or a quoted string.
func parseJSON(raw []byte) (gjson.Result, bool) {
	if len(raw) == 0 || strings.IndexByte(`{["`, raw[0]) < 0 || jsondepth.Exceeds(raw, maxDepth) || !gjson.ValidBytes(raw) {
		return gjson.Result{}, false
	}
	return gjson.ParseBytes(raw), true
}

// unquote returns the JSON that a string holds, as MongoDB's connector and the
// outbox router write it, or else the value itself.
func unquote(value gjson.Result) gjson.Result {
	if value.Type == gjson.String {
		if inner, ok := parseJSON([]byte(strings.TrimSpace(value.Str))); ok {
			return inner
		}
	}
	return value
}

func isText(raw []byte) bool {
	return utf8.Valid(raw) && !bytes.ContainsFunc(raw, unicode.IsControl)
}

func isContainer(value gjson.Result) bool { return value.Type == gjson.JSON }

// integerIn reads what LongSerializer or IntegerSerializer wrote, or returns "".
func integerIn(key []byte) string {
	switch len(key) {
	case 4:
		return strconv.Itoa(int(int32(binary.BigEndian.Uint32(key))))
	case 8:
		return strconv.FormatInt(int64(binary.BigEndian.Uint64(key)), 10)
	}
	return ""
}

// get returns what is at path; the empty path is the content itself.
func (d document) get(path string) gjson.Result {
	found := at(d.content, path)
	if rest, spelt := strings.CutPrefix(path+".", "payload."); spelt && !found.Exists() && d.schema.Exists() {
		return at(d.content, strings.TrimSuffix(rest, "."))
	}
	return found
}

// at is gjson's Get, which here also steps into strings that hold JSON.
func at(value gjson.Result, path string) gjson.Result {
	if path == "" {
		return value
	}
	if !isContainer(value) {
		return gjson.Result{} // gjson would search a string's text
	}
	found := value.Get(path)
	for i := 0; i < len(path) && !found.Exists(); i++ {
		if path[i] != '.' {
			continue
		}
		if step := value.Get(path[:i]); step.Type == gjson.String {
			return at(unquote(step), path[i+1:])
		}
	}
	return found
}

// schemaAt returns Kafka Connect's schema for a path of plain names and indexes.
func (d document) schemaAt(path string) gjson.Result {
	schema := d.schema
	if !d.typed || path == "" {
		return schema
	}
	for name := range strings.SplitSeq(strings.TrimPrefix(path, "payload."), ".") {
		if items := schema.Get("items"); items.Exists() {
			schema = items
		} else {
			schema = schema.Get("fields.#(field==" + strconv.Quote(name) + ")")
		}
	}
	return schema
}

// appendWithDecimals copies value, and writes as a number each decimal that
// Kafka Connect wrote in base64.
func appendWithDecimals(out []byte, value, schema gjson.Result) []byte {
	if !strings.Contains(schema.Raw, "Decimal") {
		return append(out, value.Raw...)
	}
	switch schema.Get("name").Str {
	case "org.apache.kafka.connect.data.Decimal":
		if number, ok := decimal(value.Str, schema.Get("parameters.scale").Int()); ok {
			return append(out, number...)
		}
	case "io.debezium.data.VariableScaleDecimal":
		if number, ok := scaledDecimal(value); ok {
			return append(out, number...)
		}
	}
	if !isContainer(value) {
		return append(out, value.Raw...)
	}
	fields, items := map[string]gjson.Result{}, schema.Get("items")
	for _, field := range schema.Get("fields").Array() {
		fields[field.Get("field").Str] = field
	}
	out = append(out, value.Raw[0])
	start, closing := len(out), byte('}')
	if value.IsArray() {
		closing = ']'
	}
	for name, member := range value.ForEach {
		if len(out) > start {
			out = append(out, ',')
		}
		if value.IsArray() {
			out = appendWithDecimals(out, member, items)
		} else {
			out = appendWithDecimals(append(append(out, name.Raw...), ':'), member, fields[name.Str])
		}
	}
	return append(out, closing)
}

// scaledDecimal reads Debezium's form of a numeric column that has no fixed scale.
func scaledDecimal(value gjson.Result) (string, bool) {
	scale := value.Get("scale")
	if scale.Type != gjson.Number {
		return "", false
	}
	return decimal(value.Get("value").Str, scale.Int())
}

// maxDigits bounds a decimal's length and scale. PostgreSQL's numeric(p) has the same limit.
const maxDigits = 1000

// decimal reads the base64 of a big-endian two's complement integer, divided by ten to the scale.
func decimal(encoded string, scale int64) (string, bool) {
	raw, err := base64.StdEncoding.Strict().DecodeString(encoded)
	if err != nil || len(raw) == 0 || len(raw) > maxDigits || scale > maxDigits || scale < -maxDigits {
		return "", false
	}
	n := new(big.Int).SetBytes(raw)
	if raw[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))))
	}
	number, _ := new(big.Rat).SetString(n.String() + "e" + strconv.FormatInt(-scale, 10))
	return number.FloatString(int(max(scale, 0))), true
}
