package uri

import "strings"

// Key is equal for patterns that match the same paths.
func (p *Pattern) Key() string {
	var key strings.Builder
	for _, s := range p.segments {
		if key.WriteString(s.prefix); s.variable {
			key.WriteString("{}" + s.suffix)
		}
		key.WriteByte('/')
	}
	return key.String()
}
