package config

import (
	"errors"
	"reflect"
	"slices"
	"strings"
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

// Fetches reports whether the node has get or follow.
func (n *Node) Fetches() bool { return n.Get != nil || n.Follow != "" }

// nodePlace is where a node stands.
type nodePlace struct {
	root bool
	// document is set if there is a current document to read.
	document bool
	name     string
	// outer names the vars of the nodes around it.
	outer []string
}

// refuseKeys reports each key of section that the endpoint sets.
func (e *Endpoint) refuseKeys(k *checker, section any, what string, except ...string) {
	for _, field := range Keys(reflect.TypeOf(section)) {
		if key := field.Tag.Get("yaml"); e.has(key) && !slices.Contains(except, key) {
			k.add(e.line(key), "%s is not for %s; remove it", key, what)
		}
	}
}

func (n *Node) check(k *checker, e *Endpoint, place nodePlace) {
	reads := n.Copy != "" || n.Follow != "" || n.Link != "" || n.Page != "" || len(n.Vars) > 0 || n.At != "" && n.Get == nil
	if reads && !place.document {
		k.add(n.line(""), "there is no document to read here; put a get on this endpoint or around this node")
	}
	if n.Copy != "" {
		return
	}
	n.checkCombination(k, place)
	n.checkVariables(k, e, place)
	if n.Page == FromHeader && n.Rel == "" {
		n.Rel = "next"
		if name := strings.TrimSuffix(strings.ToLower(place.name), "ious"); slices.Contains([]string{"first", "prev", "last"}, name) {
			n.Rel = name
		}
	}
	outer := slices.Clone(place.outer)
	for _, v := range n.Vars {
		outer = append(outer, v.Name)
	}
	for i := range n.Fields {
		field := &n.Fields[i]
		field.Value.check(k, e, nodePlace{document: place.document || n.Get != nil, name: field.Name, outer: outer})
	}
	if whole := n.mergedWhole(); len(whole) > 1 {
		k.add(whole[1].Line, "%s and %s are both merged whole, so a name could appear twice; give one of them fields", whole[0].Name, whole[1].Name)
	}
	names := n.OutputNames()
	slices.Sort(names)
	for i, name := range names {
		if i > 0 && name == names[i-1] {
			k.add(n.line("fields"), "after merging, %q appears twice; rename one", name)
		}
		if name == "_errors" && place.root {
			k.add(n.line("fields"), "_errors is where a partial page lists its failures; rename the field")
		}
	}
}

// OutputNames returns the names that the node's fields give, merged ones included.
func (n *Node) OutputNames() (names []string) {
	for i := range n.Fields {
		if field := &n.Fields[i]; field.Value.Merge {
			names = append(names, field.Value.OutputNames()...)
		} else {
			names = append(names, field.Name)
		}
	}
	return names
}

// mergedWhole returns the nodes that splice into n names that only their documents know.
func (n *Node) mergedWhole() (whole []*Named[Node]) {
	for i := range n.Fields {
		if field := &n.Fields[i]; field.Value.Merge && field.Value.Fields == nil {
			whole = append(whole, field)
		} else if field.Value.Merge {
			whole = append(whole, field.Value.mergedWhole()...)
		}
	}
	return whole
}

func (n *Node) checkCombination(k *checker, place nodePlace) {
	needs := func(key string, met bool, what string) {
		if n.has(key) && !met {
			k.add(n.line(key), "%s %s", key, what)
		}
	}
	selects := n.Fetches() || n.At != ""
	for _, key := range []string{"link", "page"} {
		needs(key, !selects && !n.has("fields") && !n.Merge && (n.Link == "" || n.Page == ""), "gives a URL by itself; remove get, follow, at, fields and merge beside it")
	}
	if !selects && n.Link == "" && n.Page == "" && !n.has("fields") {
		k.add(n.line(""), "this says nothing to show; add get, follow, at or fields")
	}
	needs("fields", len(n.Fields) > 0, "is empty; leave it out to show the whole value")
	needs("follow", n.Get == nil, "cannot stand beside get; put it under fields, with merge: true to splice it in")
	needs("optional", n.Fetches(), "needs get or follow; a path that matches nothing gives null anyway")
	needs("query", n.Fetches(), "needs get or follow")
	needs("vars", n.Fetches() || n.has("find"), "needs get, follow or find beside it")
	needs("limit", selects, "needs get, follow or at")
	needs("limit", n.Limit > 0, "must be more than 0")
	needs("many", selects || n.Link != "", "needs get, follow, at or link")
	needs("next", selects && n.Batch == nil && !n.has("find"), "needs get, follow or at, and neither batch nor find")
	needs("find", n.At != "" && len(n.Find) > 0 && n.Batch == nil, "needs at, for the array to search, and at least one path; it cannot stand beside batch")
	needs("batch", n.Get != nil, "needs get")
	needs("rel", n.Page == FromHeader, "is only for page: header")
	needs("merge", !n.Merge || !place.root, "needs a parent; remove it here")
	needs("merge", !n.Merge || !n.Many && n.Limit == 0 && n.Next == "", "splices one object; remove many, limit and next beside it")
	if n.Batch != nil {
		k.positive(n.Batch.written, map[string]int64{"max": int64(n.Batch.Max)})
		if r := n.Batch.Resource; r != nil && (!strings.HasPrefix(r.String(), "/") || len(r.Variables) == 0) {
			k.add(n.Batch.line("resource"), "resource must be a path in the same upstream with a variable, such as /products/{id}")
		}
	}
}

func (n *Node) checkVariables(k *checker, e *Endpoint, place nodePlace) {
	used := map[string]bool{}
	// A name that nothing declares becomes a query parameter. Where the node
	// cannot work without it, a forgotten vars is far more likely.
	use := func(line int, name string, needed bool) {
		if used[name] = true; n.Vars.Get(name) != nil {
			return
		}
		if !e.declares(name) && (needed && place.document || slices.Contains(place.outer, name)) {
			k.add(line, "nothing gives %s a value here; add vars: {%[1]s: PATH} to this node, or list it in the endpoint's params", name)
		}
		e.use(k, line, name, needed && place.root)
	}
	if n.Get != nil {
		k.knownUpstream(n.line("get"), *n.Get)
		if place.root {
			e.checkPathNames(k)
		}
		for _, v := range n.Get.Template.Variables {
			use(n.line("get"), v.Name, v.InPath || n.Batch != nil && n.Batch.Var == v.Name && !place.root)
		}
	}
	for _, parameter := range n.Query {
		for _, v := range parameter.Value.Variables {
			use(parameter.Line, v.Name, false)
		}
	}
	if n.Batch != nil && !used[n.Batch.Var] {
		k.add(n.Batch.line("var"), "get does not use {%s}; write it as in /products{?%s*}", n.Batch.Var, n.Batch.Var)
	}
	for _, match := range n.Find {
		if err := checkPath(match.Name); err != nil {
			k.add(match.Line, "the path %q %v", match.Name, err)
		}
		use(match.Line, match.Value, true)
	}
	for _, v := range n.Vars {
		switch {
		case strings.HasPrefix(v.Name, ClaimPrefix):
			k.add(v.Line, "%s comes only from a token; rename this variable", v.Name)
		case !used[v.Name] && n.Follow == "":
			k.add(v.Line, "nothing here uses the variable %s; write {%s} in get, or remove it", v.Name, v.Name)
		}
	}
}
