// Package openapi describes a config's endpoints to the people who call them:
// as an OpenAPI 3.1 document, and as an index of links. Nothing in either comes
// from an upstream's address or headers, or from a secret.
package openapi

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/portico-bff/portico/facade/apitype"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/jsonschema"
	"github.com/portico-bff/portico/facade/screen"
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
	Tags        []string                 `json:"tags,omitempty"`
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

// content is by media type. Generators take the first.
type content = jsonschema.Map[media]

func only(mediaType string, s schema) content { return content{{Name: mediaType, Value: media{s}}} }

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
	// paths holds the index in Paths of each pattern's key, and patterns the pattern at each index.
	paths    map[string]int
	patterns []*uri.Pattern

	operationNames, schemaNames names
	// classes and own hold the names given so far: to the config's types, and to Portico's own.
	classes map[class]string
	own     map[string]string
	partial map[apitype.Class]bool
}

const description = "Each page is one JSON document, composed from several services. " +
	"Every GET also answers HEAD, and OPTIONS describes any path. Errors are RFC 9457 problem documents. " +
	"The schemas describe whole pages. A page can also be narrowed, as in ?fields=items.name, and then lacks members that they require."

// Document returns the OpenAPI document of c. Its version is a digest of the
// rest, so it changes when the API does and is the same on every replica.
func Document(c *config.Config) []byte {
	text, _ := Describe(c, nil)
	return text
}

// Describe is Document with samples to fill in what the config leaves open. It also returns what stays open.
func Describe(c *config.Config, samples apitype.Samples) (text []byte, gaps []apitype.Gap) {
	b := &builder{
		config: c, paths: map[string]int{}, operationNames: names{}, schemaNames: names{},
		classes: map[class]string{}, own: map[string]string{}, partial: map[apitype.Class]bool{},
		document: document{
			OpenAPI: "3.1.0", Servers: []server{{URL: "/"}}, Components: components{SecuritySchemes: map[string]securityScheme{}},
			Info: info{Title: "Portico", Version: noVersion, Description: description},
		},
	}
	endpoints := b.prepare(samples)
	named := map[*screen.Source]bool{}
	for _, e := range endpoints {
		if e.Method == http.MethodGet {
			b.add(e.Method, e.Pattern, b.page(e))
		} else {
			b.add(e.Method, e.Pattern, b.write(e))
		}
		e.gives.Gaps(func(gap apitype.Gap) {
			if !named[gap.Node.Source] {
				named[gap.Node.Source], gaps = true, append(gaps, gap)
			}
		})
	}
	if c.Jobs.Pattern != nil {
		b.add(http.MethodGet, c.Jobs.Pattern, b.readJob())
	}
	text = jsonschema.Marshal(b.document)
	copy(text[bytes.Index(text, []byte(noVersion)):], fmt.Sprintf("%016x", xxhash.Sum64(text)))
	return text, gaps
}

// noVersion keeps the place of the digest.
const noVersion = "0000000000000000"

// endpoint has its name in the document, and the type of its page or its answer.
type endpoint struct {
	*config.Endpoint
	id    string
	gives apitype.Type
}

// prepare does what must be known of all endpoints before any is described. The names that the config gives come first.
func (b *builder) prepare(samples apitype.Samples) []endpoint {
	endpoints := make([]endpoint, len(b.config.Endpoints))
	for _, shape := range b.config.Shapes {
		b.schemaNames.unique(shape.Name)
	}
	for i := range endpoints {
		if endpoints[i].Endpoint = &b.config.Endpoints[i].Value; endpoints[i].Operation != "" {
			endpoints[i].id = b.operationNames.unique(endpoints[i].Operation)
		}
	}
	for i := range endpoints {
		e := &endpoints[i]
		if e.id == "" {
			e.id = b.operationNames.unique(strings.ToLower(e.Method) + apitype.Camel(strings.ReplaceAll(e.Pattern.String(), "{", " by ")))
		}
		if e.Root == nil {
			continue
		}
		if e.gives = apitype.Of(e.Root, apitype.Camel(e.id), samples); canBePartial(e.Root) {
			b.markPartial(&e.gives)
		}
	}
	return endpoints
}

// add files an operation under its path. OpenAPI forbids /a/{id} beside
// /a/{sku}, so the first spelling names the variables for all methods.
func (b *builder) add(method string, pattern *uri.Pattern, op operation) {
	i, known := b.paths[pattern.Key()]
	if !known {
		i, b.patterns = len(b.patterns), append(b.patterns, pattern)
		b.paths[pattern.Key()] = i
		b.Paths.Add(pattern.String(), nil)
	}
	for position, name := range b.patterns[i].Names {
		op.Parameters[position].Name = name
	}
	b.Paths[i].Value.Add(strings.ToLower(method), op)
}

// begin starts an operation with what pages and writes have in common.
func (b *builder) begin(e endpoint) operation {
	op := operation{ID: e.id, Summary: e.Name(), Description: e.Description}
	if e.Tag != "" {
		op.Tags = []string{e.Tag}
	}
	op.Parameters = append(pathParameters(e.Pattern, e.Param), queryParameters(e.Endpoint)...)
	return op
}

// names counts the uses of each name, however a generator would spell it.
type names map[string]int

// unique returns name, with a number if it is taken.
func (n names) unique(name string) string {
	free, wanted := name, config.Identifier(name)
	for n[config.Identifier(free)] > 0 {
		n[wanted]++
		free = name + strconv.Itoa(n[wanted])
	}
	n[config.Identifier(free)]++
	return free
}

// component keeps value in its section, unless it is there, and returns the reference to it.
func component[T any](section *jsonschema.Map[T], kind, name string, value T) string {
	if section.Get(name) == nil {
		section.Add(name, value)
	}
	return "#/components/" + kind + "/" + name
}

// named refers to the schema of one of Portico's own documents. It gives way to a shape of that name.
func (b *builder) named(name string, s schema) schema {
	if b.own[name] == "" {
		b.own[name] = b.schemaNames.unique(name)
		b.Components.Schemas.Add(b.own[name], s)
	}
	return schema{Ref: "#/components/schemas/" + b.own[name]}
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
