package uri

import (
	"regexp"
	"strings"
)

// A target may hold commas and semicolons, and so may a quoted parameter.
var (
	linkValue     = regexp.MustCompile(`<([^>]*)>((?:[^,"<]|"(?:[^"\\]|\\.)*")*)`)
	linkParameter = regexp.MustCompile(`;\s*([^\s=;]+)\s*(?:=\s*("(?:[^"\\]|\\.)*"|[^;]*))?`)
)

// Link returns the target of a relation in the lines of a Link header (RFC 8288 §3), or "".
func Link(header []string, relation string) string {
	for _, link := range linkValue.FindAllStringSubmatch(strings.Join(header, ","), -1) {
		for _, parameter := range linkParameter.FindAllStringSubmatch(link[2], -1) {
			if !strings.EqualFold(parameter[1], "rel") {
				continue
			}
			for name := range strings.FieldsSeq(strings.Trim(parameter[2], `"`)) {
				if strings.EqualFold(name, relation) {
					return link[1]
				}
			}
		}
	}
	return ""
}
