package recording

import (
	"encoding/base64"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/config"
)

// A header that is a credential is never saved. But a credential can also come back in an
// answer, or go into a URL, so each known one is replaced wherever it stands. Each has a
// placeholder of its own, which keeps a link and the call that follows it alike.

const (
	placeholder = "REDACTED-"
	// Shorter texts are too likely to be part of something else. Cookies hold plain words too.
	shortestSecret, shortestCookie = 6, 12
)

var (
	// secretName matches a member, a claim or a query parameter, as [config.Identifier] spells it.
	secretName = regexp.MustCompile(`^(token|sid|jwt|sig|cookie|session|authorization)$|` +
		`(password|passwd|secret|(api|secret|private|access)key|signature|sessionid|(access|refresh|id|auth|session|csrf|bearer|api|security)token)$`)
	secretVariable = regexp.MustCompile(`(?i)secret|password|(key|token|pass|credentials?|auth)$`)
	jsonWebToken   = regexp.MustCompile(`eyJ[\w-]{8,}(\.[\w-]*){2,4}`)
	queryParameter = regexp.MustCompile(`[?&]([\w-]+)=([^&#\s"<>]+)`)
	jsonString     = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	authScheme     = regexp.MustCompile(`^(?i:bearer|basic|token|apikey|dpop) +`)
)

// secrets gives each credential its placeholder.
type secrets struct {
	// placeholders are by each way in which a credential may be spelt.
	placeholders map[string]string
	count        int
}

// add returns the placeholder of a value, which it numbers if it is new.
func (s *secrets) add(value string) string {
	if s.placeholders[value] == "" {
		s.count++
		s.addAs(value, placeholder+strconv.Itoa(s.count))
	}
	return s.placeholders[value]
}

func (s *secrets) addAs(value, name string) {
	decoded, _ := url.QueryUnescape(value)
	escaped := url.QueryEscape(value)
	for _, form := range []string{value, decoded, escaped, strings.ReplaceAll(escaped, "+", "%20"), url.PathEscape(value)} {
		if s.placeholders[form] == "" {
			s.placeholders[form] = name
		}
	}
}

// addHeader returns a credential's header with only its scheme left.
func (s *secrets) addHeader(name, value string) string {
	scheme := authScheme.FindString(value)
	redacted := scheme + s.add(value[len(scheme):])
	if pair, err := base64.StdEncoding.DecodeString(value[len(scheme):]); err == nil && strings.EqualFold(scheme, "Basic ") {
		_, password, _ := strings.Cut(string(pair), ":")
		s.add(password)
	}
	for cookie := range strings.SplitSeq(value, ";") {
		key, content, _ := strings.Cut(strings.TrimSpace(cookie), "=")
		if name == "Cookie" && (len(content) >= shortestCookie || secretName.MatchString(config.Identifier(key))) {
			s.add(strings.Trim(content, `"`))
		}
	}
	return redacted
}

// findInText adds the tokens and the secret query parameters in a text.
func (s *secrets) findInText(text string) {
	for _, token := range jsonWebToken.FindAllString(text, -1) {
		s.add(token)
	}
	for _, pair := range queryParameter.FindAllStringSubmatch(text, -1) {
		if secretName.MatchString(config.Identifier(pair[1])) {
			s.add(pair[2])
		}
	}
}

// findInJSON also adds the members whose names say that they are secret.
func (s *secrets) findInJSON(name string, value gjson.Result) {
	switch {
	case value.Type == gjson.JSON:
		value.ForEach(func(key, inner gjson.Result) bool {
			if value.IsObject() {
				name = key.Str
			}
			s.findInJSON(name, inner)
			return true
		})
	case value.Type != gjson.String:
	case secretName.MatchString(config.Identifier(name)) && !strings.HasPrefix(value.Str, "/") && !strings.Contains(value.Str, "://"):
		s.addHeader(http.CanonicalHeaderKey(name), value.Str)
	default:
		s.findInText(value.Str)
	}
}

// replacer takes the longest first, since one credential may hold another.
func (s *secrets) replacer() *strings.Replacer {
	var pairs []string
	for _, form := range slices.SortedFunc(maps.Keys(s.placeholders), func(a, b string) int { return len(b) - len(a) }) {
		if len(form) >= shortestSecret {
			pairs = append(pairs, form, s.placeholders[form])
		}
	}
	return strings.NewReplacer(pairs...)
}

// redact takes the credentials out. variables are those that the config read, and sent the headers of the calls.
func (r *Recording) redact(c *config.Config, variables map[string]string, sent []http.Header) {
	s := &secrets{placeholders: map[string]string{}}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if value := strings.TrimSpace(variables[name]); secretVariable.MatchString(name) && value != "" && !strings.Contains(value, "://") {
			s.addAs(value, placeholder+name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.Request.Headers)) {
		if value := r.Request.Headers[name]; c.IsCredential(name) {
			r.Request.Headers[name] = s.addHeader(name, value)
		} else {
			s.findInText(value)
		}
	}
	s.findInText(r.Request.URL)
	s.findInJSON("", gjson.ParseBytes(r.Request.Claims))
	for _, call := range r.Calls {
		s.findInText(call.Link + " " + call.Location)
		s.findInJSON("", gjson.ParseBytes(call.Answer))
	}
	// Portico's own are not numbered, since calls come in no fixed order.
	own := &secrets{placeholders: map[string]string{}}
	for _, header := range sent {
		for name, values := range header {
			if c.IsCredential(name) {
				own.addHeader(name, values[0])
			}
		}
	}
	for form := range own.placeholders {
		s.addAs(form, placeholder+"SERVICE")
	}
	r.replace(s.replacer())

	text := string(marshal(r))
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if strings.Contains(text, placeholder+name) {
			r.Secrets = append(r.Secrets, name)
		}
	}
}

func (r *Recording) replace(secrets *strings.Replacer) {
	inJSON := func(text []byte) []byte {
		return jsonString.ReplaceAllFunc(text, func(quoted []byte) []byte {
			value := gjson.ParseBytes(quoted).Str
			if redacted := secrets.Replace(value); redacted != value {
				return marshal(redacted)
			}
			return quoted
		})
	}
	r.Request.URL, r.Request.Claims = secrets.Replace(r.Request.URL), inJSON(r.Request.Claims)
	for name, value := range r.Request.Headers {
		r.Request.Headers[name] = secrets.Replace(value)
	}
	for i := range r.Calls {
		call := &r.Calls[i]
		call.Path, call.Link, call.Location = secrets.Replace(call.Path), secrets.Replace(call.Link), secrets.Replace(call.Location)
		call.Body, call.Answer = inJSON(call.Body), inJSON(call.Answer)
	}
	slices.SortFunc(r.Calls, func(a, b Call) int { return strings.Compare(a.String(), b.String()) })
}
