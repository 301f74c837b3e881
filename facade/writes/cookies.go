package writes

import (
	"slices"
	"strings"

	"github.com/portico-bff/portico/upstreams"
)

// clientCookies returns an answer's Set-Cookie lines, without what ties them to the
// upstream's address: a client would drop such a cookie, or never send it back.
func clientCookies(answer upstreams.Answer) (cookies []string) {
	own := answer.Target.Upstream.URL
	for _, line := range answer.Header["Set-Cookie"] {
		parts := strings.Split(line, ";")
		attributes := slices.DeleteFunc(parts[1:], func(attribute string) bool {
			return strings.EqualFold(strings.TrimPrefix(attributeValue(attribute, "Domain"), "."), own.Hostname())
		})
		for i, attribute := range attributes {
			if own.Path != "" && strings.TrimSuffix(attributeValue(attribute, "Path"), "/") == own.Path {
				attributes[i] = " Path=/"
			}
		}
		cookies = append(cookies, strings.Join(parts[:1+len(attributes)], ";"))
	}
	return cookies
}

// attributeValue returns "" unless the attribute has that name.
func attributeValue(attribute, name string) string {
	if given, value, _ := strings.Cut(attribute, "="); strings.EqualFold(strings.TrimSpace(given), name) {
		return strings.TrimSpace(value)
	}
	return ""
}

// forRepeats returns an answer as a repeat of w may get it. Only a verified subject
// proves that a repeat comes from the same person, whose session a cookie may be.
func (w *write) forRepeats(r Response) Response {
	if len(r.Cookies) > 0 && w.Caller.Subject == "" {
		r = r.omitting("cookies")
		r.Cookies = nil
	}
	return r
}
