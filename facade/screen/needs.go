package screen

import "slices"

// A let's fetch should start as soon as it can, and never in vain. So a node
// lists the lets that it is sure to read, and those start ahead. One that is read
// only under a when or in a case starts when that is reached.

// findNeeds works out Needs and Eager from the node's formulas and its children.
func (n *Node) findNeeds() {
	var sure []*Let
	var need func(lets ...*Let)
	need = func(lets ...*Let) {
		for _, let := range lets {
			if !slices.Contains(sure, let) {
				sure = append(sure, let)
				need(let.Node.Needs...)
			}
		}
	}
	if n.Fetch != nil {
		need(n.Fetch.Lets...)
	}
	need(n.FindLets...)
	formulas := []*Formula{n.Expr}
	if n.Order != nil {
		formulas = append(formulas, n.Order.Where, n.Order.Sort)
	}
	for _, named := range n.Parameters {
		formulas = append(formulas, named.Formula)
	}
	for _, f := range formulas {
		if f != nil {
			need(f.Lets...)
		}
	}
	for _, field := range n.Fields {
		need(field.Needs...)
	}

	n.Needs, n.Eager = nil, nil
	for _, let := range sure {
		if slices.Contains(n.Lets, let) {
			n.Eager = append(n.Eager, let)
		} else {
			n.Needs = append(n.Needs, let)
		}
	}
	if n.NeedsIfShown = n.Needs; n.When != nil {
		n.Needs = n.When.Lets
	}
}

// Ahead returns the lets at or below n whose fetch depends on the request alone,
// and which the page is sure to read. They need not wait for their document.
func (n *Node) Ahead() (lets []*Let) {
	if n.When != nil {
		return nil
	}
	for _, let := range n.Eager {
		if let.Node.readsOnlyRequest() {
			lets = append(lets, let)
		}
		lets = append(lets, let.Node.Ahead()...)
	}
	for _, field := range n.Fields {
		lets = append(lets, field.Ahead()...)
	}
	return lets
}

func (n *Node) readsOnlyRequest() bool {
	f := n.Fetch
	return f != nil && f.Follow == "" && f.Batch == nil && f.Lets == nil && n.When == nil && n.Vars == nil &&
		!slices.ContainsFunc(f.Body, func(part BodyPart) bool { return part.Value != nil && part.Value.Parts != nil }) &&
		!slices.ContainsFunc(f.Variables, func(v Variable) bool { return n.Let(v.Name) != nil })
}

// Let returns the let that a template of the node means by name, or nil.
func (n *Node) Let(name string) *Let {
	for _, let := range slices.Backward(n.Visible) {
		if let.Name == name {
			return let
		}
	}
	return nil
}

// IsLet reports whether the node gives the value of a let.
func (n *Node) IsLet() bool {
	return n.Parent != nil && slices.ContainsFunc(n.Parent.Lets, func(let *Let) bool { return let.Node == n })
}

// Projects reports whether the node can read let's value as its document is
// projected, and so needs no hole for it.
func (n *Node) Projects(let *Let) bool { return !let.Node.NeedsPage && let.Node.Depth == n.Depth }
