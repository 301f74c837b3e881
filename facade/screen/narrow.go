package screen

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	maxFieldsLength = 2048
	maxFieldsDepth  = 16
	// nodeSize and choiceSize are what a narrowed node and a chosen name cost in memory.
	nodeSize, choiceSize = 512, 96
)

// Selection is the members that a client asked for, in the order of their names.
// A nil one means everything.
type Selection []Choice

// Choice is one member of a Selection.
type Choice struct {
	Name  string
	Label []byte
	Below Selection
}

// Narrow returns a node that gives only the members in fields, such as
// items.name,items.photo.url. Untouched subtrees are shared with n, and so is
// what is cached for them.
func (n *Node) Narrow(fields string) (*Node, error) {
	if len(fields) > maxFieldsLength {
		return nil, fmt.Errorf("the list is longer than %d characters", maxFieldsLength)
	}
	wanted := Selection{}
	for path := range strings.SplitSeq(strings.Clone(fields), ",") {
		names := strings.Split(strings.TrimSpace(path), ".")
		if slices.Contains(names, "") || len(names) > maxFieldsDepth {
			return nil, errors.New("write names joined by dots and commas, such as items.name,total")
		}
		wanted = wanted.with(names)
	}
	return n.narrow(wanted)
}

// with adds the path that names spell. The wider of two choices wins.
func (s Selection) with(names []string) Selection {
	if s == nil || len(names) == 0 {
		return nil
	}
	i, seen := slices.BinarySearchFunc(s, names[0], func(c Choice, name string) int { return strings.Compare(c.Name, name) })
	if !seen {
		s = slices.Insert(s, i, Choice{names[0], Label(names[0]), Selection{}})
	}
	s[i].Below = s[i].Below.with(names[1:])
	return s
}

func (s Selection) size() (size int) {
	for _, choice := range s {
		size += choiceSize + 2*len(choice.Name) + choice.Below.size()
	}
	return size
}

func (n *Node) narrow(wanted Selection) (*Node, error) {
	if wanted == nil {
		return n, nil
	}
	narrowed := *n
	narrowed.ID, narrowed.Narrowed = lastID.Add(1), nodeSize
	switch n.Kind {
	case Whole, Computed:
		narrowed.Pick = wanted
		narrowed.Narrowed += wanted.size()
		return &narrowed, nil
	case Object:
		return &narrowed, narrowed.keepFields(wanted)
	case Switch:
		return &narrowed, narrowed.narrowCases(wanted)
	}
	return nil, fmt.Errorf("%q has no fields", n.Name)
}

// keepFields drops, from a copy of a node, the fields that give nothing wanted.
func (n *Node) keepFields(wanted Selection) error {
	shares := make([]Selection, len(n.Fields))
	for _, choice := range wanted {
		i := slices.IndexFunc(n.Fields, func(field *Node) bool { return field.gives(choice.Name) })
		if i < 0 {
			i = slices.IndexFunc(n.Fields, (*Node).givesAnyName)
		}
		if i < 0 {
			return fmt.Errorf("there is no %q among %s", choice.Name, strings.Join(n.MemberNames(), ", "))
		}
		shares[i] = append(shares[i], choice)
	}
	if n.Element != nil {
		shares[0] = wanted // even if it is empty: the fetch decides which elements there are
	}
	fields := n.Fields
	n.Fields = nil
	for i, share := range shares {
		if share == nil {
			continue
		}
		if !fields[i].Merge {
			share = share[0].Below
		}
		kept, err := fields[i].narrow(share)
		if err != nil {
			return err
		}
		n.Fields = append(n.Fields, kept)
		n.Narrowed += kept.Narrowed
	}
	if n.Element != nil {
		n.Element = n.Fields[0]
	}
	n.findNeeds()
	return nil
}

// narrowCases leaves each case, in a copy of a node, what it has of the wanted
// members. A discriminator always stays.
func (n *Node) narrowCases(wanted Selection) error {
	branches := slices.Clone(n.Branches())
	for _, choice := range wanted {
		if !slices.ContainsFunc(branches, func(branch *Node) bool { return branch.has(choice.Name) || branch.Discriminator == choice.Name }) {
			return fmt.Errorf("no case of %q has %q", n.Name, choice.Name)
		}
	}
	for i, branch := range branches {
		if !slices.Contains([]Kind{Whole, Object, Computed, Switch}, branch.Kind) {
			continue
		}
		share := slices.DeleteFunc(slices.Clone(wanted), func(choice Choice) bool { return !branch.has(choice.Name) })
		var err error
		if branches[i], err = branch.narrow(share); err != nil {
			return err
		}
		n.Narrowed += branches[i].Narrowed
	}
	if n.Cases = branches[:len(n.Cases)]; n.Else != nil {
		n.Else = branches[len(n.Cases)]
	}
	return nil
}

// has reports whether the node's value may have a member of that name, other than its discriminator.
func (n *Node) has(name string) bool {
	switch n.Kind {
	case Object:
		return slices.ContainsFunc(n.Fields, func(field *Node) bool { return field.gives(name) || field.givesAnyName() })
	case Switch:
		return slices.ContainsFunc(n.Branches(), func(branch *Node) bool { return branch.has(name) || branch.Discriminator == name })
	}
	return (n.Kind == Whole || n.Kind == Computed) && name != n.Discriminator
}

func (n *Node) gives(name string) bool {
	if n.Merge {
		return slices.Contains(n.MemberNames(), name)
	}
	return n.Name == name
}

func (n *Node) givesAnyName() bool { return n.Merge && (n.Kind != Object || n.MergedWhole() != nil) }
