package screen

import (
	"slices"

	"github.com/portico-bff/portico/internal/uri"
)

// Path is a gjson path. With the prefix [RootPrefix] it starts at the fetched document.
type Path string

const (
	// RootPrefix starts a path at the fetched document.
	RootPrefix = "$root."
	// This is the path to the current value itself.
	This Path = "@this"
	// FromHeader stands in place of a path to read a link from the Link header.
	FromHeader Path = "header"
)

// Fetch is how a node gets its document: by the link at Follow, or else by Template.
type Fetch struct {
	Follow Path
	// Upstream is the index, in the config's order, of the one that Template is below.
	Upstream int
	Template *uri.Template
	// Pattern matches the paths that Template gives. It is nil for one too rich to match.
	Pattern *uri.Pattern
	Query   []Parameter
	Batch   *Batch
	// Body is nil for a GET, and else the JSON to POST.
	Body []BodyPart
	// Watch is the URLs whose events also evict what is fetched.
	Watch []Watched
	// NextVars are the variables with which to read the next page.
	NextVars []NamedFormula
	// Variables are the names that the templates and the node's Find use.
	Variables []Variable
	// Lets are those that a page must know before it can make the fetch.
	Lets []*Let
}

// BodyPart is literal text, and then a value unless it is the last.
type BodyPart struct {
	Text  []byte
	Value *Formula
}

// Watched is a template below an upstream, which is given by its index.
type Watched struct {
	Upstream int
	Template *uri.Template
}

// Variable is a name that a fetch uses.
type Variable struct {
	Name string
	// Essential is set if nothing is fetched without a value.
	Essential bool
}

// Parameter is a query parameter that is set on a URL.
type Parameter struct {
	Name  string
	Value *uri.Template
}

// Batch joins many ids to the answer of one call.
type Batch struct {
	Variable string
	Key      Path
	Max      int
	// Many is set if an id stands for all the elements that match it, and not the first.
	Many bool
	// Resource is an element's own path, or nil.
	Resource *uri.Template
}

// Var is a variable that a node reads from the current document.
type Var struct {
	Name string
	Path Path
}

// Match asks for an element whose Path equals a variable.
type Match struct {
	Path     Path
	Variable string
}

// Sets reports whether a variable gives the query parameter of that name.
func (f *Fetch) Sets(parameter string) bool {
	return f.Template != nil && slices.ContainsFunc(f.Template.Variables, func(v uri.Variable) bool { return v.Parameter == parameter }) ||
		slices.ContainsFunc(f.Query, func(p Parameter) bool { return p.Name == parameter && len(p.Value.Variables) > 0 })
}
