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
	OneOf       []Schema        `json:"oneOf,omitempty"`
	AllOf       []Schema        `json:"allOf,omitempty"`
	Items       *Schema         `json:"items,omitempty"`

	Required          []string    `json:"required,omitempty"`
	Properties        Map[Schema] `json:"properties,omitempty"`
	PatternProperties Map[Schema] `json:"patternProperties,omitempty"`
	// Others is whether members that are not listed may appear.
	Others *bool `json:"additionalProperties,omitempty"`

	Definitions Map[Schema] `json:"definitions,omitempty"`

	// Verbatim is a schema that someone else wrote. In a Map, it stands in place of all the rest.
	Verbatim json.RawMessage `json:"-"`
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
	text := bytes.NewBufferString("{")
	encoder := json.NewEncoder(text)
	for i, member := range m {
		if i > 0 {
			text.WriteByte(',')
		}
		_ = encoder.Encode(member.Name) // text cannot fail
		text.WriteByte(':')
		var value any = member.Value
		if s, ok := value.(Schema); ok && s.Verbatim != nil {
			value = s.Verbatim
		}
		if err := encoder.Encode(value); err != nil {
			return nil, err
		}
	}
	return append(text.Bytes(), '}'), nil
}

// Marshal returns a document as indented JSON. Only a type that JSON cannot hold makes it panic.
func Marshal[T any](document T) []byte {
	text, err := json.MarshalIndent(document, "", "  ")
	if err != nil {
		panic(fmt.Errorf("write %T as JSON: %w", document, err))
	}
	return append(text, '\n')
}
