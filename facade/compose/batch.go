package compose

import (
	"slices"

	"github.com/portico-bff/portico/internal/expr"
	"github.com/portico-bff/portico/upstreams"
)

// batch returns a hole for the node's id, or a list of them if it has several.
func (l *locator) batch(read Variables) hole {
	n, name := l.node, l.node.Batch().Variable
	// The holes may outlive this request, so they keep its values and not the request.
	composer, a, owner := l.Composer, l.address, l.owner()
	locate := func(ids []string) (upstreams.Target, error) {
		target, err := composer.locate(a, "", append(Variables{}.with(name, ids), read...).values)
		target.Owner = owner
		return target, err
	}
	group, _ := locate([]string{"_"}) // if this fails, so does each element below

	// One more than a page may fetch is enough to have it refused.
	room := l.limits.Fetches + 1
	one := func(id string, v view) hole {
		room--
		target, err := locate([]string{id})
		if err != nil {
			return l.broken(v, err)
		}
		return hole{kind: batched, node: n, view: v, target: target, detail: &detail{element: &element{id: id, group: group.Path + owner, locate: locate}}}
	}
	// With many, an id's document is the array of all its matches.
	alone, among := item, item
	many := n.Batch().Many
	if many {
		alone, among = whole, more
	}
	var several func(ids []expr.Value, limit int) hole
	several = func(ids []expr.Value, limit int) hole {
		var elements []hole
		for _, id := range ids {
			switch texts := id.Strings(); {
			case room <= 0 || limit > 0 && len(elements) == limit:
			case id.Type() == "array" && n.Order != nil:
				return failedHole(n, whole, errNestedOrder)
			case id.Type() == "array":
				room--
				elements = append(elements, several(id.Items(), 0))
			case !isEmpty(texts):
				elements = append(elements, one(texts[0], among))
			}
		}
		return hole{kind: list, node: n, detail: &detail{inner: fragment{holes: elements}, ordered: n.Order != nil}}
	}

	limit := n.Limit
	if n.Order != nil {
		limit = 0 // it applies once the elements are in order
	}
	ids := slices.DeleteFunc(slices.Clone(read.values(name)), func(id string) bool { return id == "" })
	if v, _ := l.find(name); v.value.Type() == "array" {
		return several(v.value.Items(), limit)
	}
	if len(ids) == 1 && (many || !n.Many && n.Order == nil) || n.Merge {
		return one(ids[0], alone)
	}
	values := make([]expr.Value, len(ids))
	for i, id := range ids {
		values[i] = expr.Text(id)
	}
	return several(values, limit)
}
