package screen

import "slices"

// Input is one thing that a node reads of the request. A page's cache key is the
// values of its root's inputs, so no two requests that differ in one share a page.
type Input struct {
	Kind InputKind
	Name string
}

// InputKind is where in a request an input is.
type InputKind uint8

const (
	// PathVariable is a variable of the endpoint's path.
	PathVariable InputKind = iota
	// QueryParameter is a parameter of the query, with all its values.
	QueryParameter
	// ClaimText is a claim of the verified token, as a template spells it.
	ClaimText
	// Claim is a claim as an expression reads it, with its JSON type.
	Claim
	// Header is a request header that is no credential.
	Header
	// Credential is a request header that proves who the caller is.
	Credential
)

// ClaimPrefix starts the variables that come from a verified token.
const ClaimPrefix = "claims."

// Reads notes that the node reads these inputs.
func (n *Node) Reads(inputs ...Input) {
	for _, input := range inputs {
		if !slices.Contains(n.Inputs, input) {
			n.Inputs = append(n.Inputs, input)
		}
	}
}

// InputNames returns the names of the node's inputs of one kind.
func (n *Node) InputNames(kind InputKind) (names []string) {
	for _, input := range n.Inputs {
		if input.Kind == kind {
			names = append(names, input.Name)
		}
	}
	return names
}
