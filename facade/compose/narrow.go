package compose

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/internal/problem"
)

const (
	maxNarrowings   = 128
	maxFieldsLength = 2048
	maxFieldsDepth  = 16
)

// selection is the names that a client asked for. A nil one means everything.
type selection map[string]selection

// narrow returns the root for a ?fields= value such as items.name,items.photo.url.
func (p *Plan) narrow(fields string) (*node, *problem.Error) {
	if root, ok := p.narrowed.Get(fields); ok {
		return root, nil
	}
	if len(fields) > maxFieldsLength {
		return nil, badRequest("fields is longer than %d characters", maxFieldsLength)
	}
	wanted := selection{}
	for path := range strings.SplitSeq(fields, ",") {
		names := strings.Split(strings.TrimSpace(path), ".")
		if slices.Contains(names, "") || len(names) > maxFieldsDepth {
			return nil, badRequest("fields must be names joined by dots and commas, such as items.name,total")
		}
		wanted.add(names)
	}
	root, err := p.root.narrow(wanted)
	if err != nil {
		return nil, badRequest("fields: %v", err)
	}
	p.narrowed.Add(strings.Clone(fields), root)
	return root, nil
}

func (s selection) add(names []string) {
	below, seen := s[names[0]]
	switch {
	case len(names) == 1:
		s[strings.Clone(names[0])] = nil
	case seen && below == nil:
	default:
		if !seen {
			below = selection{}
			s[strings.Clone(names[0])] = below
		}
		below.add(names[1:])
	}
}

// narrow returns a node that gives only what is wanted. Untouched subtrees are
// shared with n, and so are their projections.
func (n *node) narrow(wanted selection) (*node, error) {
	if wanted == nil {
		return n, nil
	}
	if n.Link != "" || n.Page != "" {
		return nil, fmt.Errorf("%q has no fields", n.name)
	}
	narrowed := newNode(n.Node, n.name, n.parent)
	narrowed.upstream, narrowed.pattern, narrowed.batch = n.upstream, n.pattern, n.batch
	narrowed.narrowing = nodeSize
	if n.Copy != "" {
		narrowed.At, narrowed.Copy = n.Copy, ""
	}

	fields := n.fields
	if fields == nil {
		// The whole value was on show, so any of its names may be picked.
		narrowed.picks = true
		narrowed.narrowing += nodeSize * len(wanted)
		for _, name := range slices.Sorted(maps.Keys(wanted)) {
			fields = append(fields, newNode(config.Node{Copy: config.Path(gjson.Escape(name))}, name, narrowed))
		}
	}
	shares := make([]selection, len(fields))
	for name, below := range wanted {
		i := slices.IndexFunc(fields, func(field *node) bool { return field.gives(name) })
		if i < 0 {
			i = slices.IndexFunc(fields, (*node).mergesWhole)
		}
		if i < 0 {
			return nil, fmt.Errorf("there is no %q among %s", name, strings.Join(n.OutputNames(), ", "))
		}
		if shares[i] == nil {
			shares[i] = selection{}
		}
		shares[i][name] = below
	}
	for i, field := range fields {
		share := shares[i]
		if share == nil {
			continue
		}
		if !field.Merge {
			share = share[field.name]
		}
		kept, err := field.narrow(share)
		if err != nil {
			return nil, err
		}
		narrowed.fields = append(narrowed.fields, kept)
		narrowed.narrowing += kept.narrowing
	}
	return narrowed, nil
}

func (n *node) gives(name string) bool {
	if n.Merge {
		return slices.Contains(n.OutputNames(), name)
	}
	return n.name == name
}

// mergesWhole reports whether the node splices in names that only its document knows.
func (n *node) mergesWhole() bool {
	return n.Merge && (n.fields == nil || slices.ContainsFunc(n.fields, (*node).mergesWhole))
}
