// Package jsonschema writes JSON Schemas, for the config's and for OpenAPI.
// It has only the keywords that those use, and validates nothing.
package jsonschema

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
)

// Schema is one JSON Schema. The zero Schema allows any value.
type Schema struct {
	Dialect     string          `json:"$schema,omitempty"`
	Ref         string          `json:"$ref,omitempty"`
	Title       string          `json:"title,omitempty"`
	Description string          `json:"description,omitempty"`
	Type        Types           `json:"type,omitempty"`
	Format      string          `json:"format,omitempty"`
	Enum        []string        `json:"enum,omitempty"`
	Pattern     string          `json:"pattern,omitempty"`
	Minimum     *int            `json:"minimum,omitempty"`
	Maximum     *int            `json:"maximum,omitempty"`
	Default     json.RawMessage `json:"default,omitempty"`
	AnyOf       []Schema        `json:"anyOf,omitempty"`
	Items       *Schema         `json:"items,omitempty"`

	Required          []string    `json:"required,omitempty"`
	Properties        Map[Schema] `json:"properties,omitempty"`
	PatternProperties Map[Schema] `json:"patternProperties,omitempty"`
	// Others is whether members that are not listed may appear.
	Others *bool `json:"additionalProperties,omitempty"`

	Definitions Map[Schema] `json:"definitions,omitempty"`
}

// Of returns the schema of a value that has one of these types.
func Of(types ...string) Schema { return Schema{Type: types} }

// ArrayOf returns the schema of an array.
func ArrayOf(items Schema) Schema { return Schema{Type: Types{"array"}, Items: &items} }

// MapOf returns the schema of an object whose members have any names.
func MapOf(values Schema) Schema {
	return Schema{Type: Types{"object"}, PatternProperties: Map[Schema]{{"^", values}}}
}

// Saying returns s with a description.
func (s Schema) Saying(description string) Schema {
	s.Description = description
	return s
}

// Types are the JSON types that a value may have.
type Types []string

// MarshalJSON writes a single type without a list, which more tools can read.
func (t Types) MarshalJSON() ([]byte, error) {
	if len(t) == 1 {
		return json.Marshal(t[0])
	}
	return json.Marshal([]string(t))
}

// Member is one name of a Map, with its value.
type Member[T any] struct {
	Name  string
	Value T
}

// Map is a JSON object that keeps its order, as people read these documents too.
type Map[T any] []Member[T]

// Add appends a member.
func (m *Map[T]) Add(name string, value T) { *m = append(*m, Member[T]{name, value}) }

// Get returns the value with that name, or nil. It is good until the next Add.
func (m Map[T]) Get(name string) *T {
	if i := slices.IndexFunc(m, func(member Member[T]) bool { return member.Name == name }); i >= 0 {
		return &m[i].Value
	}
	return nil
}

// MarshalJSON implements json.Marshaler.
func (m Map[T]) MarshalJSON() ([]byte, error) {
	members := make([][]byte, len(m))
	for i, member := range m {
		members[i] = slices.Concat(Marshal(member.Name), []byte(":"), Marshal(member.Value))
	}
	return slices.Concat([]byte("{"), bytes.Join(members, []byte(",")), []byte("}")), nil
}

// Marshal returns a document as indented JSON. Only a type that JSON cannot hold makes it panic.
func Marshal[T any](document T) []byte {
	text, err := json.MarshalIndent(document, "", "  ")
	if err != nil {
		panic(fmt.Errorf("write %T as JSON: %w", document, err))
	}
	return append(text, '\n')
}
