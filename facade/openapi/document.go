// Package openapi describes a config's endpoints to the people who call them:
// as an OpenAPI 3.1 document, and as an index of links. Nothing in either comes
// from an upstream's address or headers, or from a secret.
package openapi

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/cespare/xxhash/v2"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/jsonschema"
	"github.com/portico-bff/portico/internal/uri"
)

// Path is where a façade serves its document.
const Path = "/openapi.json"

type schema = jsonschema.Schema

type document struct {
	OpenAPI    string                                    `json:"openapi"`
	Info       info                                      `json:"info"`
	Servers    []server                                  `json:"servers"`
	Paths      jsonschema.Map[jsonschema.Map[operation]] `json:"paths"`
	Components components                                `json:"components"`
}

type info struct {
	Title       string `json:"title"`
	Version     string `json:"version"`
	Description string `json:"description"`
}

type server struct {
	URL string `json:"url"`
}

type components struct {
	Schemas         jsonschema.Map[schema]    `json:"schemas,omitempty"`
	Responses       jsonschema.Map[response]  `json:"responses,omitempty"`
	Headers         jsonschema.Map[parameter] `json:"headers,omitempty"`
	SecuritySchemes map[string]securityScheme `json:"securitySchemes,omitempty"`
}

type operation struct {
	ID          string                   `json:"operationId,omitempty"`
	Summary     string                   `json:"summary,omitempty"`
	Description string                   `json:"description,omitempty"`
	Security    []requirement            `json:"security,omitzero"`
	Parameters  []parameter              `json:"parameters,omitempty"`
	Body        *body                    `json:"requestBody,omitempty"`
	Responses   jsonschema.Map[response] `json:"responses"`
	// Callbacks are by name, URL and method.
	Callbacks map[string]map[string]map[string]operation `json:"callbacks,omitempty"`
}

// parameter is also a response's header, which has no Name and no In.
type parameter struct {
	Ref         string  `json:"$ref,omitempty"`
	Name        string  `json:"name,omitempty"`
	In          string  `json:"in,omitempty"`
	Description string  `json:"description,omitempty"`
	Required    bool    `json:"required,omitempty"`
	Schema      *schema `json:"schema,omitempty"`
}

type body struct {
	Description string  `json:"description,omitempty"`
	Required    bool    `json:"required,omitempty"`
	Content     content `json:"content"`
}

type response struct {
	Ref         string                    `json:"$ref,omitempty"`
	Description string                    `json:"description,omitempty"`
	Headers     jsonschema.Map[parameter] `json:"headers,omitempty"`
	Content     content                   `json:"content,omitempty"`
}

// content is by media type.
type content map[string]media

type media struct {
	Schema schema `json:"schema,omitzero"`
}

const jsonType = "application/json"

var (
	text      = jsonschema.Of("string")
	integer   = jsonschema.Of("integer")
	timestamp = schema{Type: text.Type, Format: "date-time"}
)

// builder adds a component when an operation first needs it.
type builder struct {
	config *config.Config
	document
	// patterns are the keys of Paths, in order.
	patterns []*uri.Pattern
	// taken holds the names of operations and schemas.
	taken map[string]bool
}

// Document returns the OpenAPI document of c. Its version is a digest of the
// rest, so it changes when the API does and is the same on every replica.
func Document(c *config.Config) []byte {
	b := &builder{config: c, taken: map[string]bool{}, document: document{
		OpenAPI: "3.1.0", Servers: []server{{URL: "/"}}, Components: components{SecuritySchemes: map[string]securityScheme{}},
		Info: info{Title: "Portico", Description: "Each page is one JSON document, composed from several services. " +
			"Every GET also answers HEAD, and OPTIONS describes any path. Errors are RFC 9457 problem documents."},
	}}
	for i := range c.Endpoints {
		e := &c.Endpoints[i].Value
		if e.Method == http.MethodGet {
			b.add(e.Method, e.Pattern, b.page(e))
		} else {
			b.add(e.Method, e.Pattern, b.write(e))
		}
	}
	if c.Jobs.Pattern != nil {
		b.add(http.MethodGet, c.Jobs.Pattern, b.readJob())
	}
	b.Info.Version = fmt.Sprintf("%016x", xxhash.Sum64(jsonschema.Marshal(b.document)))
	return jsonschema.Marshal(b.document)
}

// add files an operation under its path. OpenAPI forbids /a/{id} beside
// /a/{sku}, so the first spelling names the variables for all methods.
func (b *builder) add(method string, pattern *uri.Pattern, op operation) {
	i := slices.IndexFunc(b.patterns, func(other *uri.Pattern) bool { return other.Compare(pattern) == 0 })
	if i < 0 {
		i, b.patterns = len(b.patterns), append(b.patterns, pattern)
		b.Paths.Add(pattern.String(), nil)
	}
	var inPath []parameter
	for _, name := range b.patterns[i].Names {
		inPath = append(inPath, parameter{Name: name, In: "path", Required: true, Schema: &text})
	}
	op.Parameters = append(inPath, op.Parameters...)
	b.Paths[i].Value.Add(strings.ToLower(method), op)
}

// begin starts an operation with what pages and writes have in common.
func (b *builder) begin(e *config.Endpoint) operation {
	id := strings.ToLower(e.Method) + camel(strings.ReplaceAll(e.Pattern.String(), "{", " by "))
	return operation{ID: b.unique(id), Summary: e.Name(), Description: e.Description, Parameters: queryParameters(e)}
}

// unique returns name, with a number if it is taken.
func (b *builder) unique(name string) string {
	free := name
	for n := 2; b.taken[free]; n++ {
		free = name + strconv.Itoa(n)
	}
	b.taken[free] = true
	return free
}

// camel turns any words into an identifier that a code generator can use.
func camel(words string) string {
	var name strings.Builder
	for word := range strings.FieldsFuncSeq(words, func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		name.WriteString(strings.ToUpper(word[:1]) + word[1:])
	}
	return name.String()
}

// component keeps value in its section, unless it is there, and returns the reference to it.
func component[T any](section *jsonschema.Map[T], kind, name string, value T) string {
	if section.Get(name) == nil {
		section.Add(name, value)
	}
	return "#/components/" + kind + "/" + name
}

func (b *builder) named(name string, s schema) schema {
	return schema{Ref: component(&b.Components.Schemas, "schemas", name, s)}
}

// member is a property of one of Portico's own documents.
type member struct {
	name     string
	schema   schema
	required bool
}

const always, sometimes = true, false

func object(members ...member) schema {
	s := jsonschema.Of("object")
	for _, m := range members {
		if s.Properties.Add(m.name, m.schema); m.required {
			s.Required = append(s.Required, m.name)
		}
	}
	return s
}

func oneOf(words ...string) schema { return schema{Type: text.Type, Enum: words} }
