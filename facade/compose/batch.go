package compose

import (
	"cmp"

	"github.com/portico-bff/portico/upstreams"
)

// batch returns a hole for the node's id, or a list of them if it has several.
func (l *locator) batch() hole {
	n, variable := l.node, l.node.Batch().Variable
	// The holes may outlive this request, so they keep its values and not the request.
	var read Variables
	for _, v := range n.Fetch.Variables {
		read = read.with(v.Name, l.values(v.Name))
	}
	owner, lookup := l.owner(), locator{Composer: l.Composer, address: l.address}
	locate := func(ids []string) (upstreams.Target, error) {
		return lookup.locate(func(name string) []string {
			if name == variable {
				return ids
			}
			values, _ := read.Lookup(name)
			return values
		}, owner)
	}
	group, _ := locate([]string{"_"}) // if this fails, so does each element below

	ids := l.values(variable)
	several := n.Many || l.idsAreList || !n.Merge && len(ids) > 1
	// One more than a page may fetch is enough to have it refused.
	ids = ids[:min(len(ids), cmp.Or(n.Limit, len(ids)), l.limits.Fetches+1)]
	elements := make([]hole, len(ids))
	for i, id := range ids {
		if target, err := locate([]string{id}); err != nil {
			elements[i] = l.broken(item, err)
		} else {
			elements[i] = hole{kind: batched, node: n, view: item, target: target, detail: &detail{element: element{id: id, group: group.Path + owner, locate: locate}}}
		}
	}
	if several {
		return hole{kind: list, node: n, detail: &detail{inner: fragment{holes: elements}}}
	}
	return elements[0]
}
