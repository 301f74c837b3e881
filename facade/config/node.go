package config

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/portico-bff/portico/facade/screen"
)

// Node says how to make one value of a page. Written as a path alone, it sets Copy.
type Node struct {
	written
	Copy Path

	Get         *Place            `yaml:"get" doc:"fetch upstream:/template"`
	Follow      Path              `yaml:"follow" doc:"fetch the link, or the array of links, at this path"`
	At          Path              `yaml:"at" doc:"step into the document; an array gives an array"`
	Fields      Ordered[Node]     `yaml:"fields" doc:"output names and their nodes; the whole value if left out"`
	Optional    bool              `yaml:"optional" doc:"if the target is gone or fails, drop it from its array or give null"`
	Limit       int               `yaml:"limit" doc:"at most this many of an array, cut before fetching"`
	Vars        Ordered[Path]     `yaml:"vars" doc:"template variables, read from the current document"`
	Query       Ordered[Template] `yaml:"query" doc:"query parameters that a template cannot spell"`
	Next        Path              `yaml:"next" doc:"keep reading pages by the link at this path, or by the Link header if it is header"`
	Page        Path              `yaml:"page" doc:"this endpoint's URL with the query values of the link at this path, or in the Link header"`
	Link        Path              `yaml:"link" doc:"the URL of the endpoint that serves the link at this path"`
	Rel         string            `yaml:"rel" doc:"which relation page: header reads; the field's name if that is first, prev or last, else next"`
	Many        bool              `yaml:"many" doc:"always give an array"`
	Merge       bool              `yaml:"merge" doc:"splice this node's fields into its parent"`
	Batch       *Batch            `yaml:"batch" doc:"one lookup for all of an array's elements"`
	Find        Ordered[string]   `yaml:"find" doc:"the first element whose paths equal these variables"`
	Type        TypeHint          `yaml:"type" doc:"the JSON type of the value, or beside many, next or limit that of its elements, for the OpenAPI document"`
	Description string            `yaml:"description" doc:"shown in the OpenAPI document"`
}

// Batch joins many ids to the answer of one call.
type Batch struct {
	written
	Var      string    `yaml:"var" required:"true" doc:"the variable that takes the ids"`
	Key      Path      `yaml:"key" required:"true" doc:"the path to the id in each element of the answer"`
	Max      int       `yaml:"max" default:"50" doc:"ids in one call"`
	Resource *Template `yaml:"resource" doc:"an element's own path, such as /products/{id}, so that it is evicted alone"`
}

// TypeHint is a JSON Schema type.
type TypeHint string

var typeHints = []TypeHint{"string", "number", "integer", "boolean", "object", "array"}

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *TypeHint) UnmarshalText(text []byte) error {
	return choose(t, text, typeHints...)
}

var errBareEndpoint = errors.New("an endpoint takes keys, such as get: products:/products/{id}")

func (n *Node) fromScalar(text string) error { return n.Copy.UnmarshalText([]byte(text)) }

func (n *Node) fetches() bool { return n.Get != nil || n.Follow != "" }

// refuseKeys reports each key of section that the endpoint sets.
func (e *Endpoint) refuseKeys(k *checker, section any, what string, except ...string) {
	for _, field := range Keys(reflect.TypeOf(section)) {
		if key := field.Tag.Get("yaml"); e.has(key) && !slices.Contains(except, key) {
			k.add(e.line(key), "%s is not for %s; remove it", key, what)
		}
	}
}

func (n *Node) checkCombination(k *checker, place nodePlace) {
	needs := func(key string, met bool, what string) {
		if n.has(key) && !met {
			k.add(n.line(key), "%s %s", key, what)
		}
	}
	selects := n.fetches() || n.At != ""
	for _, key := range []string{"link", "page"} {
		needs(key, !selects && !n.has("fields") && !n.Merge && (n.Link == "" || n.Page == ""), "gives a URL by itself; remove get, follow, at, fields and merge beside it")
	}
	if !selects && n.Link == "" && n.Page == "" && !n.has("fields") {
		k.add(n.line(""), "this says nothing to show; add get, follow, at or fields")
	}
	needs("fields", len(n.Fields) > 0, "is empty; leave it out to show the whole value")
	needs("follow", n.Get == nil, "cannot stand beside get; put it under fields, with merge: true to splice it in")
	needs("optional", n.fetches(), "needs get or follow; a path that matches nothing gives null anyway")
	needs("query", n.fetches(), "needs get or follow")
	needs("vars", n.fetches() || n.has("find"), "needs get, follow or find beside it")
	needs("limit", selects, "needs get, follow or at")
	needs("limit", n.Limit > 0, "must be more than 0")
	needs("many", selects || n.Link != "", "needs get, follow, at or link")
	needs("next", selects && n.Batch == nil && !n.has("find"), "needs get, follow or at, and neither batch nor find")
	needs("find", n.At != "" && len(n.Find) > 0 && n.Batch == nil, "needs at, for the array to search, and at least one path; it cannot stand beside batch")
	needs("batch", n.Get != nil, "needs get")
	needs("rel", n.Page == Path(screen.FromHeader), "is only for page: header")
	needs("merge", !n.Merge || place.parent != nil, "needs a parent; remove it here")
	needs("merge", !n.Merge || !n.Many && n.Limit == 0 && n.Next == "", "splices one object; remove many, limit and next beside it")
	if n.Batch != nil {
		k.positive(n.Batch.written, map[string]int64{"max": int64(n.Batch.Max)})
		if r := n.Batch.Resource; r != nil && (!strings.HasPrefix(r.String(), "/") || len(r.Variables) == 0) {
			k.add(n.Batch.line("resource"), "resource must be a path in the same upstream with a variable, such as /products/{id}")
		}
	}
}
