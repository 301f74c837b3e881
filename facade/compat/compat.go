// Package compat finds the changes between two configs that would break an app that was built for the first.
package compat

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/portico-bff/portico/facade/apitype"
	"github.com/portico-bff/portico/facade/config"
)

// Breaks names each change from old to next that an installed app would suffer.
func Breaks(old, next *config.Config) (all []string) {
	routes := map[string]*config.Endpoint{}
	for i := range next.Endpoints {
		routes[next.Endpoints[i].Value.Route()] = &next.Endpoints[i].Value
	}
	for i := range old.Endpoints {
		before := &old.Endpoints[i].Value
		var c changes
		if after := routes[before.Route()]; after == nil {
			c.add("the endpoint was removed")
		} else {
			c.access(before, after)
			c.parameters(before, after)
			c.body(before.Request, after.Request)
			c.value("", gives(before), gives(after))
		}
		for _, change := range c {
			all = append(all, before.Name()+": "+change)
		}
	}
	if before, after := old.Jobs.Pattern, next.Jobs.Pattern; before != nil && (after == nil || after.Key() != before.Key()) {
		all = append(all, "GET "+before.String()+": the endpoint was removed")
	}
	return all
}

// gives returns the type of a page or of a write's answer. Without an answer node, it is whatever the service says.
func gives(e *config.Endpoint) apitype.Type {
	if e.Root == nil {
		return apitype.Type{Kind: apitype.Open, Nullable: true}
	}
	return apitype.Of(e.Root, "", nil)
}

// changes are those of one endpoint.
type changes []string

func (c *changes) add(format string, args ...any) {
	if change := fmt.Sprintf(format, args...); !slices.Contains(*c, change) {
		*c = append(*c, change)
	}
}

func (c *changes) access(before, after *config.Endpoint) {
	if after.Auth == config.AuthRequired && before.Auth != config.AuthRequired {
		c.add("a token is newly required")
	}
	for _, scope := range after.Scopes {
		if !slices.Contains(before.Scopes, scope) {
			c.add("the scope %s is newly required", scope)
		}
	}
	if before.Live && !after.Live {
		c.add("the page is no longer live")
	}
}

func (c *changes) parameters(before, after *config.Endpoint) {
	for i, name := range before.Pattern.Names {
		c.parameterType(name, before.Param(name).Type, after.Param(after.Pattern.Names[i]).Type)
	}
	find := func(e *config.Endpoint, name string) *config.Parameter {
		if i := slices.IndexFunc(e.Parameters, func(p config.Parameter) bool { return p.Name == name }); i >= 0 {
			return &e.Parameters[i]
		}
		return nil
	}
	for _, p := range before.Parameters {
		if now := find(after, p.Name); now == nil {
			c.add("the parameter %s was removed, so it would be ignored", p.Name)
		} else {
			c.parameterType(p.Name, p.Type, now.Type)
		}
	}
	for _, p := range after.Parameters {
		if was := find(before, p.Name); p.Required && (was == nil || !was.Required) {
			c.add("the parameter %s is newly required", p.Name)
		}
	}
	if before.Method == http.MethodGet && before.Narrowable() && !after.Narrowable() {
		c.add("the parameter %s no longer narrows the page", config.FieldsParameter)
	}
}

// parameterType passes a type that takes all the texts that the old one did.
func (c *changes) parameterType(name string, before, after config.ParamType) {
	before, after = cmp.Or(before, "string"), cmp.Or(after, "string")
	wider := after == "array" || after == "string" && before != "array" || after == "number" && before == "integer"
	if after != before && !wider {
		c.add("the type of the parameter %s changed from %s to %s", name, before, after)
	}
}
