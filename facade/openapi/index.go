package openapi

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/jsonschema"
	"github.com/portico-bff/portico/internal/uri"
)

// Index is a link to each endpoint, in the order written.
type Index []Link

// Link is one endpoint, as a HAL link with more to say.
type Link struct {
	Method string `json:"method"`
	// Href is an RFC 6570 template if Templated is set.
	Href        string          `json:"href"`
	Templated   bool            `json:"templated,omitempty"`
	Description string          `json:"description,omitempty"`
	Auth        config.AuthMode `json:"auth"`
	Live        bool            `json:"live,omitempty"`
	Parameters  []parameter     `json:"parameters,omitempty"`

	pattern *uri.Pattern
}

// NewIndex lists what clients of c can call.
func NewIndex(c *config.Config) (index Index) {
	for i := range c.Endpoints {
		e := &c.Endpoints[i].Value
		link := Link{Method: e.Method, pattern: e.Pattern, Description: e.Description, Auth: e.Auth, Live: e.Live, Parameters: queryParameters(e)}
		if e.Narrowable() {
			link.Parameters = append(link.Parameters, fieldsParameter(e))
		}
		index = append(index, newLink(link))
	}
	if c.Jobs.Pattern != nil {
		index = append(index, newLink(Link{Method: http.MethodGet, pattern: c.Jobs.Pattern, Description: jobDescription, Auth: jobAuth(c)}))
	}
	return index
}

// RFC 6570 §2.3 allows fewer characters in a name than a query does.
var variableEscapes = strings.NewReplacer("-", "%2D", "~", "%7E", "+", "%20")

func newLink(l Link) Link {
	var names []string
	for _, p := range l.Parameters {
		name := variableEscapes.Replace(url.QueryEscape(p.Name))
		if p.Schema.Items != nil {
			name += "*"
		}
		names = append(names, name)
	}
	if l.Href = l.pattern.String(); len(names) > 0 {
		l.Href += "{?" + strings.Join(names, ",") + "}"
	}
	l.Templated = strings.Contains(l.Href, "{")
	return l
}

// At returns the links that answer at a request's path: the most literal for each method.
func (index Index) At(path string) (found Index) {
	for _, link := range index {
		if _, ok := link.pattern.Match(path, nil); !ok {
			continue
		}
		if i := slices.IndexFunc(found, func(l Link) bool { return l.Method == link.Method }); i < 0 {
			found = append(found, link)
		} else if link.pattern.Compare(found[i].pattern) < 0 {
			found[i] = link
		}
	}
	return found
}

// Summary returns the answer to GET /, which leaves parameters to the templates.
func (index Index) Summary() []byte {
	index = slices.Clone(index)
	for i := range index {
		index[i].Parameters = nil
	}
	return index.JSON()
}

// JSON returns the links in full, as OPTIONS gives them.
func (index Index) JSON() []byte {
	type href struct {
		Href string `json:"href"`
	}
	return jsonschema.Marshal(struct {
		Links     map[string]href `json:"_links"`
		Endpoints Index           `json:"endpoints"`
	}{map[string]href{"index": {"/"}, "service-desc": {Path}}, append(Index{}, index...)})
}
