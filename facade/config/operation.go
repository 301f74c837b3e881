package config

import (
	"bytes"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"

	validator "github.com/santhosh-tekuri/jsonschema/v6"
)

// RequestSchema is a JSON Schema, written as YAML and kept as JSON.
type RequestSchema []byte

func (s *RequestSchema) decode(t *tree, p *problems) {
	if t.kind != mapping {
		p.add(t.line, "request takes a JSON Schema, such as {type: object, properties: {name: {type: string}}}, not %s", t.describe())
		return
	}
	// In the OpenAPI document a reference would start at the document's root, and lead nowhere.
	if ref := t.find("$ref"); ref != nil {
		p.add(ref.line, "request cannot hold $ref; share a part of a schema with a YAML anchor")
		return
	}
	(*Constant)(s).decode(t, p)
	document, err := validator.UnmarshalJSON(bytes.NewReader(*s))
	if err != nil {
		return // Constant has said why
	}
	const name = "urn:portico:request"
	compiler := validator.NewCompiler()
	compiler.UseLoader(validator.SchemeURLLoader{}) // it may open no file
	if err = compiler.AddResource(name, document); err == nil {
		_, err = compiler.Compile(name)
	}
	if invalid, ok := errors.AsType[*validator.SchemaValidationError](err); ok {
		if cause, ok := errors.AsType[*validator.ValidationError](invalid.Err); ok {
			for len(cause.Causes) > 0 {
				cause = cause.Causes[0]
			}
			err = cause
		}
	}
	switch {
	case err != nil:
		p.add(t.line, "request is not a JSON Schema: %v", err)
	case !slices.ContainsFunc([]string{"type", "oneOf", "anyOf", "allOf"}, func(key string) bool { return t.child(key) != nil }):
		p.add(t.line, "request needs a type; write {type: object, properties: {...}}")
	}
}

var (
	operationName = regexp.MustCompile(`^[A-Za-z][\w-]{0,127}$`)
	tagName       = regexp.MustCompile(`^[A-Za-z][\w -]{0,63}$`)
	wordBreaks    = strings.NewReplacer("_", "", "-", "")
)

// Identifier is equal for names that a client generator may spell alike, such as get_cart and getCart.
func Identifier(name string) string { return strings.ToLower(wordBreaks.Replace(name)) }

// checkOperations checks what names things in a generated client.
func (c *Config) checkOperations(k *checker) {
	unique := func(taken map[string]int, what, name string, line int) {
		if first, twice := taken[Identifier(name)]; twice {
			k.add(line, "in a generated client, the %s %s would have the same name as the one at %s; rename one", what, name, k.files.place(first))
		}
		taken[Identifier(name)] = line
	}
	shapes, operations := map[string]int{}, map[string]int{}
	for _, shape := range c.Shapes {
		unique(shapes, "shape", shape.Name, shape.Line)
	}
	for i := range c.Endpoints {
		e := &c.Endpoints[i].Value
		if e.has("operation") {
			if unique(operations, "operation", e.Operation, e.line("operation")); !operationName.MatchString(e.Operation) {
				k.add(e.line("operation"), "operation becomes a method's name, so it holds only letters, digits, - and _, and starts with a letter")
			}
		}
		if e.has("tag") && !tagName.MatchString(e.Tag) {
			k.add(e.line("tag"), "tag becomes a class's name, so it holds only letters, digits, spaces, - and _, and starts with a letter")
		}
		if e.has("request") && e.Method == http.MethodGet {
			k.add(e.line("request"), "request is not for a GET endpoint; remove it")
		}
	}
}
