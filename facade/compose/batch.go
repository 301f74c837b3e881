package compose

import "github.com/portico-bff/portico/upstreams"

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

	ids := read.values(name)
	limit := len(ids)
	if n.Limit > 0 && n.Order == nil {
		limit = n.Limit
	}
	// One more than a page may fetch is enough to have it refused.
	elements := make([]hole, min(len(ids), limit, l.limits.Fetches+1))
	for i := range elements {
		if target, err := locate(ids[i : i+1]); err != nil {
			elements[i] = l.broken(item, err)
		} else {
			elements[i] = hole{kind: batched, node: n, view: item, target: target, detail: &detail{element: &element{id: ids[i], group: group.Path + owner, locate: locate}}}
		}
	}
	if v, _ := l.find(name); n.Many || n.Order != nil || v.value.Type() == "array" || !n.Merge && len(ids) > 1 {
		return hole{kind: list, node: n, detail: &detail{inner: fragment{holes: elements}, ordered: n.Order != nil}}
	}
	return elements[0]
}
