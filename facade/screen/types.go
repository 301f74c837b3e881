package screen

import (
	"unsafe"

	"github.com/portico-bff/portico/internal/expr"
)

// Mismatch says how a value of the node, as JSON, contradicts its Type or its
// being a list, or returns "". Null contradicts neither, except as an element of
// a required list.
func (n *Node) Mismatch(text []byte) string {
	value := expr.JSON(unsafe.String(unsafe.SliceData(text), len(text)))
	isList := value.Type() == "array" && n.Cardinality != One
	switch {
	case value.IsNull():
		return ""
	case !isList && n.Cardinality == List:
		return "is of type " + value.Type() + ", not a list"
	case !isList && !n.fits(value):
		return "is of type " + value.Type() + ", not " + n.Type
	case !isList:
		return ""
	}
	for _, element := range value.Items() {
		if element.IsNull() && n.Required || !element.IsNull() && !n.fits(element) {
			return "has an element of type " + element.Type()
		}
	}
	return ""
}

func (n *Node) fits(value expr.Value) bool {
	is := value.Type()
	return n.Type == "" || n.Type == is || n.Type == "number" && is == "integer"
}
