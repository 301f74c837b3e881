package expr

import (
	"fmt"
	"slices"
	"strings"
)

// Scope says what an expression may read.
type Scope struct {
	This    bool     // this and root
	Request bool     // params, claims and header()
	Names   []string // further variables
}

// Compile compiles an expression that may read only what is in scope.
func Compile(source string, scope Scope) (*Program, error) {
	p, err := Parse(source)
	if err != nil {
		return nil, err
	}
	if err := scope.Check(p); err != nil {
		return nil, err
	}
	return p, nil
}

// Check returns an error if p reads something that is not in scope.
func (s Scope) Check(p *Program) error {
	var known []string
	if s.This {
		known = append(known, "this", "root")
	}
	if s.Request {
		known = append(known, "params", "claims", "header()")
	}
	known = append(known, s.Names...)
	for _, in := range p.inputs {
		offer := "nothing can be read here"
		if len(known) > 0 {
			offer = "here you can read " + strings.Join(known, ", ")
		}
		switch {
		case in.Kind == Name && !slices.Contains(s.Names, in.Name):
			if near := nearest(in.Name, known); near != "" {
				offer = "did you mean " + near + "?"
			} else if s.This {
				offer = "write this." + in.Name + " for a member, or '" + in.Name + "' for text; " + offer
			}
			return fmt.Errorf("unknown name %s: %s", in.Name, offer)
		case in.Kind <= Root && !s.This, in.Kind >= Param && in.Kind <= Header && !s.Request:
			return fmt.Errorf("%s is not available: %s", in, offer)
		}
	}
	return nil
}
