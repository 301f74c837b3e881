package screen

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Field returns where the node's value is in a page, such as items.photo, for messages.
func (n *Node) Field() string { return cmp.Or(strings.Join(n.Location(), "."), "(page)") }

// Visit takes a finished value of n apart, and calls visit with each node and what it gave.
func (n *Node) Visit(value gjson.Result, visit func(*Node, gjson.Result)) {
	visit(n, value)
	n.visitInside(value, false, visit)
}

func (n *Node) visitInside(value gjson.Result, listed bool, visit func(*Node, gjson.Result)) {
	switch {
	case n.Kind != Object && n.Kind != Switch || value.Type == gjson.Null:
	case value.IsArray() && (n.Kind == Object || n.Cardinality != One && !listed):
		for _, element := range value.Array() {
			n.visitInside(element, true, visit)
		}
	case n.Kind == Switch:
		if branch := n.branchOf(value); branch != nil {
			branch.Visit(value, visit)
		}
	case listed && n.Element != nil:
		n.Element.Visit(value, visit)
	case value.IsObject():
		members := value.Map()
		for _, field := range n.Fields {
			if field.Merge {
				field.visitInside(value, false, visit)
			} else if member, shown := members[field.Name]; shown {
				field.Visit(member, visit)
			}
		}
	}
}

// branchOf returns the case that gave a value, or nil if the value does not tell.
func (n *Node) branchOf(value gjson.Result) *Node {
	members := value.Map()
	delete(members, "_errors")
	possible := slices.DeleteFunc(slices.Clone(n.Branches()), func(branch *Node) bool {
		switch {
		case branch.Discriminator != "":
			return members[branch.Discriminator].Str != branch.Name
		case branch.Kind != Object || value.IsArray() && branch.Cardinality != One:
			return false
		}
		names := branch.MemberNames()
		return !value.IsObject() || len(members) > len(names) && branch.MergedWhole() == nil ||
			slices.ContainsFunc(names, func(name string) bool { return !members[name].Exists() })
	})
	if len(possible) == 0 || slices.ContainsFunc(possible[1:], func(other *Node) bool { return other.Shape == "" || other.Shape != possible[0].Shape }) {
		return nil
	}
	return possible[0]
}
