package screen

import "github.com/portico-bff/portico/internal/expr"

// Formula is an expression, split by when each part can be worked out. Parts read
// only the document, so they run once, as it is projected. Rest runs for each page.
type Formula struct {
	Parts []Program
	// Rest is nil if nothing needs the page. The one part is then the whole.
	Rest *Program
	// Lets are those that Rest reads.
	Lets []*Let
	// Personal are the request operands that say who the caller is, and go into
	// the value directly or by way of a let.
	Personal []int
}

// Program is an expression with a source for each of its inputs.
type Program struct {
	*expr.Program
	Operands []Operand
}

// Operand is where an input's value comes from.
type Operand struct {
	Kind OperandKind
	// Index is among the endpoint's operands, or the formula's parts.
	Index int
	Let   *Let
	Name  string
}

// OperandKind is the kind of an Operand.
type OperandKind uint8

const (
	// Current is the current value.
	Current OperandKind = iota
	// Document is the top of the current value's document.
	Document
	// Named is a Let.
	Named
	// Requested is a parameter, a claim or a header.
	Requested
	// Captured is the value of a part.
	Captured
	// FetchVariable is one of a fetching node's vars, or a variable that its next sets.
	FetchVariable
)

// NamedFormula gives a value to a variable or a parameter.
type NamedFormula struct {
	Name string
	*Formula
}

// Let is a value that has a name and is not shown.
type Let struct {
	Name string
	Node *Node
	// Owner is the node that lists it, and Index its place there.
	Owner *Node
	Index int
	// Kept is set if a page may read it. A projection holds only such lets: the
	// others have done their work once the document is projected.
	Kept bool
}

// Order filters and sorts a list. Either formula may be nil.
type Order struct {
	Where, Sort *Formula
	Descending  bool
}

// Formulas returns the two, with nil for one that is not set.
func (o *Order) Formulas() [2]*Formula { return [2]*Formula{o.Where, o.Sort} }

// NeedsPage reports whether f, which may be nil, reads more than its document.
func (f *Formula) NeedsPage() bool { return f != nil && f.Rest != nil }
