package uri

import (
	"net/url"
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

// linkExpression is an RFC 6570 expression, or else a brace that is only text.
var linkExpression = regexp.MustCompile(`\{[+#./;?&]?[\w%][\w.%-]*(?:\*|:\d+)?(?:,[\w%][\w.%-]*(?:\*|:\d+)?)*\}|[{}]`)

// LinkTemplate returns the template that a link in a document is, or nil. Braces
// that hold something else, such as the JSON of a filter, stay text. So does
// {a:1}, unless the link is declared to be a template.
func LinkTemplate(link string, declared bool) *Template {
	if !strings.Contains(link, "{") {
		return nil
	}
	templated := false
	text := linkExpression.ReplaceAllStringFunc(link, func(match string) string {
		if len(match) > 1 && (declared || !strings.Contains(match, ":")) {
			templated = true
			return match
		}
		return braces.Replace(match)
	})
	if !templated {
		return nil
	}
	template, _ := ParseTemplate(text) // what is no template is a link as it stands
	return template
}

var braces = strings.NewReplacer("{", "%7B", "}", "%7D")

// Query reads a raw query. Unlike url.ParseQuery, it keeps a pair that has a
// semicolon or a stray percent sign, as filters in real links do.
func Query(query string) url.Values {
	decode := func(text string) string { return Decode(strings.ReplaceAll(text, "+", " ")) }
	values := url.Values{}
	for pair := range strings.SplitSeq(query, "&") {
		if name, value, _ := strings.Cut(pair, "="); pair != "" {
			values.Add(decode(name), decode(value))
		}
	}
	return values
}
