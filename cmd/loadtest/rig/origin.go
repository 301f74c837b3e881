package rig

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// ESIPrefix goes before a PagePath to get that page as a template of edge-side includes.
const ESIPrefix = "/esi"

// Origin builds the same pages as Portico from the shop, without Portico's code or any cache. At PagePath
// it makes the 41 calls one after another. Under ESIPrefix each document is a fragment that includes the next.
type Origin struct {
	Addr string
}

// Origin starts an Origin in this process.
func (r *Rig) Origin(backend *Backend) *Origin {
	mux := http.NewServeMux()
	search := func(request *http.Request) string {
		return backend.Search.URL() + "/search?page=" + url.QueryEscape(request.FormValue("page"))
	}
	under := func(base string) func(*http.Request) string {
		return func(request *http.Request) string { return base + strings.TrimPrefix(request.URL.Path, ESIPrefix) }
	}
	mux.Handle("GET /v1/search", fragmentHandler{search, searchFragment, inline})
	mux.Handle("GET /esi/v1/search", fragmentHandler{search, searchFragment, include})
	mux.Handle("GET /esi/products/{id}", fragmentHandler{under(backend.Products.URL()), productFragment, include})
	mux.Handle("GET /esi/photos/{id}", fragmentHandler{under(backend.Photos.URL()), photoFragment, include})
	server := httptest.NewServer(mux)
	r.cleanups = append(r.cleanups, server.Close)
	return &Origin{Addr: server.Listener.Addr().String()}
}

// fragment renders one document. Its child says what stands in place of a linked one.
type fragment func(document gjson.Result, child childFunc) (string, error)

type childFunc func(href string, render fragment) (string, error)

func inline(href string, render fragment) (string, error) { return fetchFragment(href, render, inline) }

func include(href string, _ fragment) (string, error) {
	return fmt.Sprintf(`<esi:include src="%s/%s/%s"/>`, ESIPrefix, path.Base(path.Dir(href)), path.Base(href)), nil
}

func fetchFragment(href string, render fragment, child childFunc) (string, error) {
	answer, err := Get(href)
	if err != nil {
		return "", err
	}
	return render(gjson.ParseBytes(answer.Body), child)
}

func searchFragment(search gjson.Result, child childFunc) (string, error) {
	var items []string
	for _, href := range search.Get("_links.products.#.href").Array() {
		item, err := child(href.Str, productFragment)
		if err != nil {
			return "", err
		}
		items = append(items, item)
	}
	return fmt.Sprintf(`{"total":%s,"items":[%s]}`, search.Get("total").Raw, strings.Join(items, ",")), nil
}

func productFragment(product gjson.Result, child childFunc) (string, error) {
	photo, err := child(product.Get("_links.photo.href").Str, photoFragment)
	members := strings.TrimSuffix(product.Get("{id,name,price,description}").Raw, "}")
	return members + `,"photo":` + photo + "}", err
}

func photoFragment(photo gjson.Result, _ childFunc) (string, error) {
	return photo.Get("{url,width}").Raw, nil
}

type fragmentHandler struct {
	source func(*http.Request) string
	render fragment
	child  childFunc
}

func (h fragmentHandler) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	text, err := fetchFragment(h.source(request), h.render, h.child)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(text)))
	_, _ = w.Write([]byte(text)) // fails only if the client has gone
}
