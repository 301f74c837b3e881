// Package jsondepth guards gjson's validator, which recurses without a limit.
package jsondepth

import "bytes"

// Exceeds reports whether text nests arrays and objects more than limit deep.
func Exceeds(text []byte, limit int) bool {
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) <= limit {
		return false
	}
	depth, quoted := 0, false
	for i := 0; i < len(text) && depth <= limit; i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++
		case quoted:
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		}
	}
	return depth > limit
}
