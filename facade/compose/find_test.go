package compose_test

import "testing"

func TestAFindFailsWithItsLet(t *testing.T) {
	inDocument(t, []example{
		{name: "a let that fails", node: `let: {k: {expr: this.word * 2}}, fields: {a: {at: rows, find: {id: k}}}`, status: badGateway, want: "failed"},
	})
}
