// Package bundle serves a page, its style and its script as one response, under
// a Content-Security-Policy that lets nothing else run.
package bundle

import (
	"crypto/sha256"
	"encoding/base64"
	"io"
	"net/http"
	"strings"
)

// Page is a web page in parts.
type Page struct {
	// HTML holds <style></style> and <script type="module"></script>, both empty.
	HTML, Style, Script string
	// Images is the origin that pictures may come from, if any.
	Images string
}

// Handler serves the page. With Trusted Types on and no policy allowed, a script
// that tried to turn text into markup would throw.
func (p Page) Handler() http.Handler {
	// A browser hashes what it has parsed, and parsing drops a checkout's CRs.
	style, script := strings.ReplaceAll(p.Style, "\r\n", "\n"), strings.ReplaceAll(p.Script, "\r\n", "\n")
	html := strings.NewReplacer("</style>", style+"</style>", "</script>", script+"</script>").Replace(p.HTML)
	policy := strings.Join([]string{
		"default-src 'none'", "style-src " + hashSource(style), "script-src " + hashSource(script), "connect-src 'self'",
		strings.TrimSpace("img-src data: " + p.Images), "base-uri 'none'", "form-action 'none'", "frame-ancestors 'none'",
		"require-trusted-types-for 'script'", "trusted-types 'none'",
	}, "; ")
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Referrer-Policy", "no-referrer")
		_, _ = io.WriteString(w, html) // fails only if the browser has left
	})
}

func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
