package expr

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"github.com/tidwall/pretty"
)

// JSON returns the value of raw, which must be valid JSON, or "" for null. It borrows raw,
// reads members only when asked, and is written back byte for byte, less white space.
func JSON(raw string) Value {
	raw = raw[skipSpace(raw, 0):]
	for raw != "" && raw[len(raw)-1] <= ' ' {
		raw = raw[:len(raw)-1]
	}
	if raw == "" {
		return Value{}
	}
	switch raw[0] {
	case 'n':
		return Value{}
	case 't', 'f':
		return Bool(raw[0] == 't')
	case '[':
		return Value{form: &arrayForm, text: raw}
	case '{':
		return Value{form: &objectForm, text: raw}
	case '"':
		return quoted(raw)
	default:
		return spelledNumber(raw)
	}
}

func quoted(raw string) Value {
	inside := raw[1:max(1, len(raw)-1)]
	if strings.IndexByte(inside, '\\') >= 0 {
		return Value{form: &escapedForm, text: inside}
	}
	return Value{form: &quotedForm, text: inside}
}

// str returns the content of a string.
func (v Value) str() string {
	if v.form == &escapedForm {
		return unescape(v.text)
	}
	return v.text
}

func unescape(inside string) string { return gjson.Parse(`"` + inside + `"`).Str }

// AppendJSON appends v as compact JSON on one line. A Failed value is written as null.
func (v Value) AppendJSON(out []byte) []byte {
	switch v.kind() {
	case kindBool, kindSmall, kindLong:
		return v.appendScalar(out)
	case kindString, kindVersion, kindNative:
		if v.form == &quotedForm || v.form == &escapedForm {
			return append(append(append(out, '"'), v.text...), '"')
		}
		return appendQuoted(out, v.text)
	case kindArray, kindObject:
		return v.appendContainer(out)
	default:
		return append(out, "null"...)
	}
}

// appendScalar writes a boolean or a number.
func (v Value) appendScalar(out []byte) []byte {
	switch {
	case v.kind() == kindBool:
		return strconv.AppendBool(out, v.n != 0)
	case v.text != "":
		return append(out, v.text...)
	default:
		return appendSmall(out, v.n, int(v.form.scale))
	}
}

func (v Value) appendContainer(out []byte) []byte {
	if v.text != "" {
		start := len(out)
		out = append(out, v.text...)
		return out[:start+len(pretty.UglyInPlace(out[start:]))]
	}
	brackets := "[]"
	if v.kind() == kindObject {
		brackets = "{}"
	}
	out = append(out, brackets[0])
	for i, item := range v.form.contents.items {
		if i > 0 {
			out = append(out, ',')
		}
		if v.kind() == kindObject {
			out = append(appendQuoted(out, v.form.contents.keys[i]), ':')
		}
		out = item.AppendJSON(out)
	}
	return append(out, brackets[1])
}

// appendQuoted writes a JSON string. Unlike encoding/json it allocates nothing.
func appendQuoted(out []byte, s string) []byte {
	const hex = "0123456789abcdef"
	out = append(out, '"')
	written := 0
	for i, r := range s {
		switch {
		case r == '"' || r == '\\':
			out = append(append(out, s[written:i]...), '\\', byte(r))
		case r == '\n':
			out = append(append(out, s[written:i]...), '\\', 'n')
		case r < ' ' || r == '\u2028' || r == '\u2029' || r == utf8.RuneError:
			out = append(append(out, s[written:i]...), '\\', 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
		default:
			continue
		}
		_, width := utf8.DecodeRuneInString(s[i:])
		written = i + width
	}
	return append(append(out, s[written:]...), '"')
}

// cursor walks the children of an array or object in JSON text, without allocating.
type cursor struct {
	raw string
	at  int // on the opening bracket, or just past a token
}

// next returns the JSON of the next element, or in an object the next key or value.
// It returns "" at the end.
func (c *cursor) next() string {
	raw := c.raw
	start := skipSpace(raw, c.at)
	if start >= len(raw) || raw[start] == ']' || raw[start] == '}' {
		return ""
	}
	start = skipSpace(raw, start+1) // past the bracket, comma or colon
	c.at = skipValue(raw, start)
	return raw[start:c.at]
}

func skipSpace(raw string, i int) int {
	for i < len(raw) && raw[i] <= ' ' {
		i++
	}
	return i
}

func skipValue(raw string, i int) int {
	for depth := 0; i < len(raw); i++ {
		switch raw[i] {
		case '"':
			for i++; i < len(raw) && raw[i] != '"'; i++ {
				if raw[i] == '\\' {
					i++
				}
			}
			if depth == 0 {
				return min(i+1, len(raw))
			}
		case '[', '{':
			depth++
		case ']', '}':
			if depth == 0 {
				return i
			}
			if depth--; depth == 0 {
				return i + 1
			}
		case ',':
			if depth == 0 {
				return i
			}
		}
	}
	return len(raw)
}

// scanChildren reads the children in v's text.
func (v Value) scanChildren() (keys []string, items []Value) {
	c := cursor{raw: v.text}
	for raw := c.next(); raw != ""; raw = c.next() {
		if v.kind() == kindObject {
			keys = append(keys, quoted(raw).str())
			raw = c.next()
		}
		items = append(items, JSON(raw))
	}
	return keys, items
}
