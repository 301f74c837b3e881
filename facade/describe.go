package facade

import (
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"
	"github.com/gofiber/fiber/v2"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/metrics"
	"github.com/portico-bff/portico/facade/openapi"
)

// description is what a generation says about itself.
type description struct {
	index openapi.Index
	// documents are by path. Each is built when it is first asked for.
	documents map[string]func() ownDocument
}

type ownDocument struct {
	body []byte
	etag string
}

func newDescription(c *config.Config) description {
	once := func(build func() []byte) func() ownDocument {
		return sync.OnceValue(func() ownDocument {
			body := build()
			return ownDocument{body, fmt.Sprintf(`"%x"`, xxhash.Sum64(body))}
		})
	}
	index := openapi.NewIndex(c)
	return description{index, map[string]func() ownDocument{
		"/":          once(index.Summary),
		openapi.Path: once(func() []byte { return openapi.Document(c) }),
	}}
}

// describe answers GET /, GET /openapi.json and OPTIONS, and reports whether it
// did. It sees only requests that no endpoint takes, so the config wins.
func (x *exchange) describe() (answered bool) {
	document := x.description.documents[x.path]
	switch {
	case document != nil && (x.method == http.MethodGet || x.method == http.MethodHead):
		own := document()
		x.ctx.Set(fiber.HeaderETag, own.etag)
		if listsTag(x.header(fiber.HeaderIfNoneMatch), own.etag, true) {
			x.sendDescription(http.StatusNotModified, nil)
		} else {
			x.sendDescription(http.StatusOK, own.body)
		}
	case x.method == http.MethodOptions && len(x.answering()) > 0:
		x.ctx.Set(fiber.HeaderAllow, allow(x.answering()))
		x.sendDescription(http.StatusOK, x.description.index.At(x.path).JSON())
	default:
		return false
	}
	return true
}

// answering returns the endpoints at the request's path, with a GET for what Portico itself serves there.
func (x *exchange) answering() []*config.Endpoint {
	endpoints := x.routes.at(x.path)
	if x.description.documents[x.path] != nil && (len(endpoints) == 0 || endpoints[0].Method != http.MethodGet) {
		return slices.Insert(endpoints, 0, &config.Endpoint{Method: http.MethodGet})
	}
	return endpoints
}

func (x *exchange) sendDescription(status int, body []byte) {
	x.count(metrics.Hit)
	x.ctx.Set(fiber.HeaderCacheControl, "no-cache")
	x.ctx.Set(fiber.HeaderLink, "<"+openapi.Path+`>; rel="service-desc"`) // RFC 8631
	x.ctx.Set(fiber.HeaderContentType, fiber.MIMEApplicationJSON)
	x.ctx.Status(status).Response().SetBodyRaw(body)
}
