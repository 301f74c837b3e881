package config

import (
	"cmp"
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
	// origin is set when the node is first compiled.
	origin *screen.Source

	Get           *Place            `yaml:"get" doc:"fetch upstream:/template"`
	Follow        Path              `yaml:"follow" doc:"fetch the link, or the array of links, at this path"`
	At            Path              `yaml:"at" doc:"step into the document; an array gives an array"`
	Fields        Ordered[Node]     `yaml:"fields" doc:"output names and their nodes; the whole value if left out"`
	Optional      bool              `yaml:"optional" doc:"if the target is gone or fails, drop it from its array or give null"`
	Limit         int               `yaml:"limit" doc:"at most this many of an array, cut before fetching"`
	Vars          Ordered[Path]     `yaml:"vars" doc:"template variables, read from the current document"`
	Query         Ordered[Template] `yaml:"query" doc:"query parameters that a template cannot spell"`
	Next          *Paging           `yaml:"next" doc:"keep reading pages: by the link at this path, by the Link header if it is header, or with these variables"`
	Page          *Paging           `yaml:"page" doc:"this endpoint's URL for another page: from the link at this path or in the Link header, or with these parameters"`
	Link          Path              `yaml:"link" doc:"the URL of the endpoint that serves the link at this path"`
	Rel           string            `yaml:"rel" doc:"which relation page: header reads; the field's name if that is first, prev or last, else next"`
	Many          bool              `yaml:"many" doc:"always give an array"`
	Merge         bool              `yaml:"merge" doc:"splice this node's fields into its parent"`
	Batch         *Batch            `yaml:"batch" doc:"one lookup for all of an array's elements"`
	Find          Ordered[string]   `yaml:"find" doc:"the first element whose paths equal these variables"`
	Post          *Place            `yaml:"post" doc:"like get, for a service that reads by POST"`
	Body          *Body             `yaml:"body" doc:"what post sends as JSON; any {expr: ...} in it is replaced by its value"`
	Watch         []Place           `yaml:"watch" doc:"URL templates whose events also evict this read"`
	Expr          *Expr             `yaml:"expr" doc:"an expression that gives the value, in place of fields"`
	Shape         string            `yaml:"shape" doc:"an entry of shapes, in place of fields"`
	Let           Ordered[Node]     `yaml:"let" doc:"names and their nodes, for the expressions and templates here and below; not shown"`
	Default       Constant          `yaml:"default" doc:"a constant that replaces null"`
	Required      bool              `yaml:"required" doc:"fail if the value is null, or not of type"`
	When          *Expr             `yaml:"when" doc:"a condition; if it is false, nothing is fetched and the value is null"`
	Where         *Expr             `yaml:"where" doc:"keep the elements for which this condition holds"`
	Sort          *Expr             `yaml:"sort" doc:"order the elements by this expression"`
	Descending    bool              `yaml:"descending" doc:"sort from the greatest to the least"`
	Switch        Path              `yaml:"switch" doc:"the path whose value picks one of cases, in place of fields"`
	Cases         Ordered[Node]     `yaml:"cases" doc:"a node for each value of switch"`
	Else          *Node             `yaml:"else" doc:"the node for any other value of switch"`
	Discriminator string            `yaml:"discriminator" doc:"the name of a first member that holds the case"`
	Type          TypeHint          `yaml:"type" doc:"the JSON type of the value, or of a list that of its elements, for the OpenAPI document and required"`
	Description   string            `yaml:"description" doc:"shown in the OpenAPI document"`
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

// place returns what the node gets or posts to, or nil.
func (n *Node) place() *Place { return cmp.Or(n.Get, n.Post) }

func (n *Node) fetches() bool { return n.place() != nil || n.Follow != "" }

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
	shows := slices.DeleteFunc([]string{"fields", "shape", "expr", "switch", "link", "page"}, func(key string) bool { return !n.has(key) })
	lists := n.Many || n.Next != nil || n.Where != nil || n.Sort != nil
	for _, key := range []string{"link", "page"} {
		needs(key, !selects && len(shows) == 1 && !n.Merge && !n.has("let"), "gives a URL by itself; remove get, follow, at, fields, let and merge beside it")
	}
	if len(shows) > 1 && n.Link == "" && n.Page == nil {
		k.add(n.line(shows[1]), "%s and %s both say what to show; remove one", shows[0], shows[1])
	}
	if !selects && len(shows) == 0 {
		k.add(n.line(""), "this says nothing to show; add get, follow, at, fields or expr")
	}
	needs("fields", len(n.Fields) > 0, "is empty; leave it out to show the whole value")
	needs("follow", n.place() == nil, "cannot stand beside get or post; put it under fields, with merge: true to splice it in")
	needs("post", n.Get == nil, "cannot stand beside get; remove one")
	needs("body", n.Post != nil, "needs post")
	needs("watch", n.fetches() && n.Batch == nil, "needs get, post or follow; a batch has resource instead")
	needs("optional", n.fetches() || n.Page != nil || n.Expr != nil || n.When != nil || n.Where != nil || n.Sort != nil || n.has("let") || n.has("switch"),
		"needs get or follow, or an expression that can fail; a path that matches nothing gives null anyway")
	needs("required", !n.Required || !n.Optional || lists, "contradicts optional, which gives null; remove one, or use default")
	needs("default", !n.Merge, "cannot stand beside merge; give it to the merged fields")
	needs("query", n.fetches(), "needs get or follow")
	needs("vars", n.fetches() || n.has("find"), "needs get, follow or find beside it")
	needs("limit", selects, "needs get, follow or at")
	needs("limit", n.Limit > 0, "must be more than 0")
	needs("many", selects || n.Link != "", "needs get, follow, at or link; for an expression that gives a list, write type: array")
	needs("next", selects && n.Batch == nil && !n.has("find"), "needs get, follow or at, and neither batch nor find")
	needs("next", n.Next == nil || n.Next.Vars == nil || n.place() != nil, "with variables reads again, so it needs get or post beside it")
	for _, key := range []string{"where", "sort"} {
		needs(key, selects && !n.has("find"), "needs get, follow or at for its list, and no find")
	}
	needs("descending", n.Sort != nil, "needs sort")
	needs("switch", len(n.Cases) > 0, "needs cases, such as {product: {shape: ProductCard}}")
	for _, key := range []string{"cases", "else", "discriminator"} {
		needs(key, n.Switch != "", "needs switch")
	}
	needs("find", n.At != "" && len(n.Find) > 0 && n.Batch == nil, "needs at, for the array to search, and at least one path; it cannot stand beside batch")
	needs("batch", n.Get != nil, "needs get")
	needs("rel", n.Page != nil && n.Page.Link == Path(screen.FromHeader), "is only for page: header")
	needs("merge", !n.Merge || place.field, "needs a parent, whose field this is; remove it here")
	needs("merge", !n.Merge || !lists && n.Limit == 0, "splices one object; remove many, limit and next beside it, and where and sort")
	needs("merge", !n.Merge || n.Expr == nil, "cannot splice an expression; give each member a field")
	if n.Batch != nil {
		k.positive(n.Batch.written, map[string]int64{"max": int64(n.Batch.Max)})
		if r := n.Batch.Resource; r != nil && (!strings.HasPrefix(r.String(), "/") || len(r.Variables) == 0) {
			k.add(n.Batch.line("resource"), "resource must be a path in the same upstream with a variable, such as /products/{id}")
		}
	}
}
