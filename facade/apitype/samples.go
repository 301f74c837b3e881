package apitype

import (
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/screen"
)

// maxMembers is where an object is taken for a map, whose names are data.
const maxMembers = 200

// Samples are the values that nodes have been seen to give. A nil one has none.
type Samples map[*screen.Source]*sample

// Add takes a page that root gave.
func (s Samples) Add(root *screen.Node, page []byte) {
	root.Visit(gjson.ParseBytes(page), func(n *screen.Node, value gjson.Result) {
		if s[n.Source] == nil {
			s[n.Source] = &sample{}
		}
		s[n.Source].add(value)
	})
}

// sample sums up some values. Its methods take nil as no values.
type sample struct {
	// kinds leaves null out.
	kinds    []Kind
	elements *sample
	names    []string
	members  map[string]*sample
}

func (s *sample) add(value gjson.Result) {
	if value.Type == gjson.Null {
		return
	}
	kind := kindOf(value)
	if !slices.Contains(s.kinds, kind) {
		s.kinds = append(s.kinds, kind)
	}
	if kind != Array && kind != Object {
		return
	}
	if s.elements == nil {
		s.elements, s.members = &sample{}, map[string]*sample{}
	}
	value.ForEach(func(name, inner gjson.Result) bool {
		if kind == Array {
			s.elements.add(inner)
			return true
		}
		if s.members[name.Str] == nil {
			s.names, s.members[name.Str] = append(s.names, name.Str), &sample{}
		}
		s.members[name.Str].add(inner)
		return true
	})
}

func (s *sample) only(kind Kind) bool { return s != nil && len(s.kinds) == 1 && s.kinds[0] == kind }

// never is false without values, which show nothing.
func (s *sample) never(kind Kind) bool {
	return s != nil && len(s.kinds) > 0 && !slices.Contains(s.kinds, kind)
}

func (s *sample) inside() *sample {
	if s == nil {
		return nil
	}
	return s.elements
}

// infer returns the values' type. Samples cannot show that something is never
// null or never left out, so all that is inside may be either.
func (s *sample) infer(name string, class Class) Type {
	if s == nil || len(s.kinds) != 1 {
		return Type{Kind: Open}
	}
	inner := func(s *sample, name string, class Class) Type {
		t := s.infer(name, class)
		t.Nullable = true
		return t
	}
	t := Type{Kind: s.kinds[0]}
	switch {
	case t.Kind == Array:
		t.Items = new(inner(s.elements, name, class))
	case t.Kind != Object:
	case len(s.names) == 0 || len(s.names) > maxMembers:
		t.More = true
	default:
		t.Name, t.Class = name, class
		for _, member := range s.names {
			below := Class{Source: class.Source, Path: class.Path + "." + gjson.Escape(member)}
			t.Members = append(t.Members, Member{Name: member, Type: inner(s.members[member], name+Camel(member), below)})
		}
	}
	return t
}

// Camel turns any words into an identifier that a code generator can use.
func Camel(words string) string {
	var name strings.Builder
	for word := range strings.FieldsFuncSeq(words, func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		name.WriteString(strings.ToUpper(word[:1]) + word[1:])
	}
	return name.String()
}
