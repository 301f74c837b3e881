package config

import (
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/internal/cachecontrol"
	"github.com/portico-bff/portico/internal/uri"
)

const (
	// ClaimPrefix starts the variables that come from a verified token.
	ClaimPrefix = screen.ClaimPrefix
	// FieldsParameter is the query parameter that narrows a page.
	FieldsParameter = "fields"
)

// Endpoint is one thing that clients can call: a page if its method is GET,
// and otherwise a write.
type Endpoint struct {
	Node
	Write
	Params       Ordered[Param] `yaml:"params" doc:"defaults and rules for query parameters"`
	Auth         AuthMode       `yaml:"auth" doc:"required, optional or none; required once auth is configured"`
	Scopes       []string       `yaml:"scopes" doc:"the scopes that the token must have"`
	Allow        *Expr          `yaml:"allow" doc:"a condition on claims and params that the request must meet"`
	Answer       *Node          `yaml:"answer" doc:"of a write: the node that shapes a successful JSON answer"`
	Request      RequestSchema  `yaml:"request" doc:"of a write: the JSON Schema of its body, for OpenAPI; any object unless set"`
	Operation    string         `yaml:"operation" doc:"its name in OpenAPI, which becomes a method in a generated client"`
	Tag          string         `yaml:"tag" doc:"its group in OpenAPI, which becomes a class in a generated client"`
	Timeout      Duration       `yaml:"timeout" doc:"its deadline, in place of limits.timeout"`
	Live         bool           `yaml:"live" doc:"offer the page as a stream of server-sent events"`
	CacheControl string         `yaml:"cache_control" default:"no-cache" doc:"the Cache-Control of its complete pages"`

	// Method and Pattern come from the endpoint's name.
	Method  string
	Pattern *uri.Pattern
	// Parameters are the query parameters that it uses, and Claims the claims.
	Parameters []Parameter
	Claims     []string
	// Root is the compiled page, or a write's compiled answer if it has one.
	Root *screen.Node
	// Operands are what its expressions read of the request.
	Operands []screen.Input
	// Allowed is Allow, compiled.
	Allowed *screen.Formula

	// wanted are the parameters that expressions name, which must turn out to exist.
	wanted Ordered[struct{}]
}

// Name returns the method and the path.
func (e *Endpoint) Name() string { return e.Method + " " + e.Pattern.String() }

// Route is equal for endpoints that match the same requests.
func (e *Endpoint) Route() string { return e.Method + " " + e.Pattern.Key() }

// Narrowable reports whether ?fields= narrows the page, which it does unless
// the endpoint uses that parameter itself.
func (e *Endpoint) Narrowable() bool {
	return e.Method == http.MethodGet && e.parameter(FieldsParameter) == nil
}

func (e *Endpoint) parameter(name string) *Parameter {
	if i := slices.IndexFunc(e.Parameters, func(p Parameter) bool { return p.Name == name }); i >= 0 {
		return &e.Parameters[i]
	}
	return nil
}

// An endpoint is never written as a bare path, though the Node in it could be.
func (e *Endpoint) fromScalar(string) error { return errBareEndpoint }

func (c *Config) checkEndpoints(k *checker) {
	c.checkShapes(k)
	seen := map[string]*Endpoint{}
	for i := range c.Endpoints {
		named := &c.Endpoints[i]
		e := &named.Value
		words := strings.Fields(named.Name)
		if len(words) != 2 || choose(&e.Method, []byte(words[0]), http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete) != nil {
			k.add(named.Line, "name an endpoint by GET, POST, PUT, PATCH or DELETE and a path, such as GET /v1/products/{id}")
			continue
		}
		var err error
		if e.Pattern, err = uri.ParsePattern(words[1]); err != nil {
			k.add(named.Line, "%v; query parameters are not listed here", err)
			continue
		}
		if strings.Contains(words[1], "/:") {
			k.add(named.Line, "write a path variable in braces, such as /products/{id}")
		}
		for _, name := range e.Pattern.Names {
			if strings.HasPrefix(name, ClaimPrefix) {
				k.add(named.Line, "{%s} comes only from a token, not from the path; use it in get", name)
			}
		}
		if other := seen[e.Route()]; other != nil {
			k.add(named.Line, "this matches the same requests as %s at %s; remove one", other.Name(), k.files.place(other.line("")))
		}
		seen[e.Route()] = e
		e.check(k)
	}
	c.checkOperations(k)
}

func (e *Endpoint) check(k *checker) {
	switch {
	case k.config.Auth == nil && e.Auth != "" && e.Auth != AuthNone:
		k.add(e.line("auth"), "auth: %s needs a top-level auth with jwks, issuer and audience", e.Auth)
	case k.config.Auth == nil:
		e.Auth = AuthNone
	case e.Auth == "":
		e.Auth = AuthRequired
	}
	k.positive(e.written, map[string]int64{"timeout": int64(e.Timeout.Duration)})
	if e.Timeout.Duration == 0 {
		e.Timeout = k.config.Limits.Timeout
	}
	if _, err := cachecontrol.Parse(e.CacheControl); err != nil || e.CacheControl == "" || !httpguts.ValidHeaderFieldValue(e.CacheControl) {
		k.add(e.line("cache_control"), "cache_control must be a Cache-Control value such as max-age=60")
	}
	e.checkParams(k)
	e.checkAccess(k)
	if e.Method == http.MethodGet {
		e.refuseKeys(k, Write{}, "a GET endpoint")
		if e.Answer != nil {
			k.add(e.line("answer"), "answer is not for a GET endpoint; remove it")
		}
		e.Root = e.compile(k, e, nodePlace{})
		// Every variable is checked, and a templated link or a page link may read any.
		for _, name := range e.Pattern.Names {
			e.Root.Reads(e.input(name))
		}
		for _, p := range e.Parameters {
			e.Root.Reads(e.input(p.Name))
		}
		e.Root.Reads(screen.Input{Kind: screen.QueryParameter, Name: FieldsParameter})
	} else {
		e.checkWrite(k)
		e.checkAnswer(k)
	}
	e.checkWanted(k)
}

func (e *Endpoint) checkAccess(k *checker) {
	if e.Scopes = strings.Fields(strings.Join(e.Scopes, " ")); e.has("scopes") && (e.Auth != AuthRequired || len(e.Scopes) == 0) {
		k.add(e.line("scopes"), "scopes lists what a token must have, so it needs at least one, and auth: required")
	}
	e.Allowed = site{checker: k, endpoint: e, node: screen.NewNode("", nil)}.formula(e.Allow, e.line("allow"))
}

// checkAnswer allows no fetch, since a write that has happened must not wait on another service or fail for it.
func (e *Endpoint) checkAnswer(k *checker) {
	if e.Answer == nil {
		return
	}
	e.Root = e.Answer.compile(k, e, nodePlace{document: true})
	for n := range e.Root.All() {
		if n.Fetch != nil || n.Next != "" || n.Kind == screen.PageLink || n.Kind == screen.PageURL || n.Find != nil && n.NeedsPage {
			k.add(e.line("answer"), "answer shapes what the service sent, so it has no get, post, follow, next or page, and finds only by vars")
		}
	}
}

// input returns where in a request a template's variable is.
func (e *Endpoint) input(name string) screen.Input {
	if claim, ok := strings.CutPrefix(name, ClaimPrefix); ok {
		return screen.Input{Kind: screen.ClaimText, Name: claim}
	}
	if slices.Contains(e.Pattern.Names, name) {
		return screen.Input{Kind: screen.PathVariable, Name: name}
	}
	return screen.Input{Kind: screen.QueryParameter, Name: name}
}

// Declares reports whether the request is known to give a variable.
func (e *Endpoint) Declares(name string) bool {
	return strings.HasPrefix(name, ClaimPrefix) || slices.Contains(e.Pattern.Names, name) || e.parameter(name) != nil
}

// checkPathNames catches a variable that is spelt one way in the path and another in get.
func (e *Endpoint) checkPathNames(k *checker) {
	variables := e.place().Template.Variables
	unknown := slices.IndexFunc(variables, func(v uri.Variable) bool { return v.InPath && !e.Declares(v.Name) })
	for _, name := range e.Pattern.Names {
		if unknown >= 0 && !slices.ContainsFunc(variables, func(v uri.Variable) bool { return v.Name == name }) {
			k.add(e.line("get"), "the path has {%s} but get has {%s}; spell them alike, or list %[2]s in params", name, variables[unknown].Name)
		}
	}
}

// use notes that a template reads a variable of the request.
func (e *Endpoint) use(k *checker, line int, name string, required bool) {
	if claim, ok := strings.CutPrefix(name, ClaimPrefix); ok {
		if e.Auth == AuthNone {
			k.add(line, "{%s} needs a verified token; configure auth, and do not set auth: none here", name)
		}
		if !slices.Contains(e.Claims, claim) {
			e.Claims = append(e.Claims, claim)
		}
		return
	}
	if slices.Contains(e.Pattern.Names, name) {
		return
	}
	if e.parameter(name) == nil {
		e.Parameters = append(e.Parameters, Parameter{Name: name})
	}
	if p := e.parameter(name); required && p.Default == "" {
		p.Required = true
	}
}
