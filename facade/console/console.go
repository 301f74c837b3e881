// Package console is the operator's page on the admin port. It holds no data:
// its script reads /status and /explain, with the credentials that loaded it.
package console

import (
	_ "embed"
	"net/http"

	"github.com/portico-bff/portico/facade/console/bundle"
)

var (
	//go:embed page/console.html
	html string
	//go:embed page/console.css
	style string
	//go:embed page/common.js
	common string
	//go:embed page/status.js
	status string
	//go:embed page/explain.js
	explain string
)

// Handler serves the console.
func Handler() http.Handler {
	return bundle.Page{HTML: html, Style: style, Script: common + status + explain}.Handler()
}
