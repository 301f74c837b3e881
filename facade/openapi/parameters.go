package openapi

import (
	"cmp"
	"slices"
	"strings"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/jsonschema"
	"github.com/portico-bff/portico/internal/uri"
)

func pathParameters(pattern *uri.Pattern, said func(name string) config.Param) (all []parameter) {
	for _, name := range pattern.Names {
		p, value := said(name), text
		if p.Type != "" && p.Type != "array" {
			value = scalar(string(p.Type))
		}
		all = append(all, parameter{Name: name, In: "path", Description: p.Description, Required: true, Schema: &value})
	}
	return all
}

func queryParameters(e *config.Endpoint) (all []parameter) {
	for _, p := range e.Parameters {
		value := scalar(cmp.Or(string(p.Type), "string"))
		preset, _ := p.Value([]string{p.Default}) // the config has checked it
		value.Default = preset.AppendJSON(nil)
		switch {
		case p.Type == "array":
			value.Items = &text
		case repeats(e, p.Name):
			item := value
			item.Default, value = nil, jsonschema.Of("array")
			value.Items, value.Default = &item, slices.Concat([]byte("["), preset.AppendJSON(nil), []byte("]"))
		}
		if p.Default == "" {
			value.Default = nil
		}
		all = append(all, parameter{Name: p.Name, In: "query", Description: p.Description, Required: p.Required, Schema: &value})
	}
	return all
}

// fieldsParameter is for the index alone. A generated client that sent it could not decode the page.
func fieldsParameter(e *config.Endpoint) parameter {
	description := "Only these fields, as paths joined by commas; a dot steps into an object or an array's elements. " +
		"What is left out is not fetched. Without it, every field is present."
	if names := e.Root.MemberNames(); len(names) > 0 {
		description += " The top level has " + strings.Join(names, ", ") + "."
	}
	return parameter{Name: config.FieldsParameter, In: "query", Description: description, Schema: &text}
}

// repeats reports whether a query parameter is meant to be given several times:
// a template explodes it, or it holds the ids of a batch.
func repeats(e *config.Endpoint, name string) bool {
	for n := range e.Root.All() {
		if n.Fetch == nil || n.Follows() || n.Var(name) != "" {
			continue
		}
		variables := strings.FieldsFunc(n.Fetch.Template.String(), func(r rune) bool { return strings.ContainsRune("{},?&/;+#", r) })
		if slices.Contains(variables, name+"*") || n.Batch() != nil && n.Batch().Variable == name {
			return true
		}
	}
	return false
}
