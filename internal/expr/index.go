package expr

import (
	"maps"
	"slices"
)

// Indexed is like JSON, for a long-lived value that many evaluations read. Each array and
// object in it builds an index on first need, after which reading a member and `x in list`
// need no scan and allocate nothing.
func Indexed(raw string) Value { return JSON(raw).withIndex() }

func (v Value) withIndex() Value {
	if !v.isContainer() || v.isIndexed() {
		return v
	}
	old := v.form.contents
	v.form = newContainerForm(v.form.kind)
	v.form.contents.indexed = true
	if old != nil {
		v.form.contents.keys, v.form.contents.items = old.keys, old.items
	}
	return v
}

func (v Value) isIndexed() bool { return v.form.contents != nil && v.form.contents.indexed }

// children returns the keys and values of an object, or the elements of an array.
func (v Value) children() (keys []string, items []Value) {
	c := v.form.contents
	if c == nil {
		return v.scanChildren()
	}
	if v.text != "" {
		c.parse.Do(func() {
			c.keys, c.items = v.scanChildren()
			for i, item := range c.items {
				c.items[i] = item.withIndex()
			}
		})
	}
	return c.keys, c.items
}

// index finds the first position of an object's key, or whether an array has a scalar.
type index struct {
	texts    map[string]int
	integers map[int64]int
	// sorted takes the place of integers once the index is complete. A list of ids
	// is then a few cache lines, where a map is several trips to memory.
	sorted []int64
	others []Value // elements that must be compared one by one
}

func (x *index) add(item Value, position int) {
	switch item = item.normalOrSelf(); {
	case item.kind() == kindString:
		addFirst(&x.texts, item.str(), position)
	case item.form == &smallForms[0]:
		addFirst(&x.integers, item.n, position)
	default:
		x.others = append(x.others, item)
	}
}

func addFirst[K comparable](positions *map[K]int, key K, position int) {
	if *positions == nil {
		*positions = map[K]int{}
	}
	if _, seen := (*positions)[key]; !seen {
		(*positions)[key] = position
	}
}

func (v Value) index() *index {
	c := v.form.contents
	c.build.Do(func() {
		keys, items := v.children()
		for i, item := range items {
			if v.kind() == kindObject {
				item = Text(keys[i])
			}
			c.index.add(item, i)
		}
		c.index.sorted, c.index.integers = slices.Sorted(maps.Keys(c.index.integers)), nil
	})
	return &c.index
}

// lookup returns an object's member, and the steps that finding it took.
// Of two members with one name, the first counts.
func (v Value) lookup(name string) (member Value, steps int) {
	c := v.form.contents
	switch {
	case c == nil:
		members := cursor{raw: v.text}
		for key := members.next(); key != ""; key = members.next() {
			if raw := members.next(); quoted(key).str() == name {
				return JSON(raw), members.at / bytesPerStep
			}
		}
		return Value{}, len(v.text) / bytesPerStep
	case c.indexed:
		if i, ok := v.index().texts[name]; ok {
			member = c.items[i]
		}
		return member, len(name) / bytesPerStep
	default:
		if i := slices.Index(c.keys, name); i >= 0 {
			member = c.items[i]
		}
		return member, len(c.keys) * (1 + len(name)/bytesPerStep)
	}
}

// element returns an array's element, or null, and the steps that finding it took.
func (v Value) element(position int64) (item Value, steps int) {
	if v.form.contents != nil {
		if _, items := v.children(); position >= 0 && position < int64(len(items)) {
			item = items[position]
		}
		return item, 0
	}
	elements := cursor{raw: v.text}
	for raw := elements.next(); raw != "" && position >= 0; raw = elements.next() {
		if position == 0 {
			item = JSON(raw)
			break
		}
		position--
	}
	return item, elements.at / bytesPerStep
}

// count returns the number of children, and the steps that counting took.
func (v Value) count() (count, steps int) {
	if v.form.contents != nil {
		_, items := v.children()
		return len(items), 0
	}
	for tokens := (cursor{raw: v.text}); tokens.next() != ""; {
		count++
	}
	if v.kind() == kindObject {
		count /= 2
	}
	return count, len(v.text) / bytesPerStep
}

// contains reports whether an array has an element equal to item.
func (m *meter) contains(list, item Value) bool {
	switch c := list.form.contents; {
	case c == nil:
		elements := cursor{raw: list.text}
		for raw := elements.next(); raw != "" && m.spend(1+len(raw)/bytesPerStep); raw = elements.next() {
			if m.equal(JSON(raw), item) {
				return true
			}
		}
		return false
	case c.indexed:
		return m.inIndex(list.index(), item)
	default:
		return m.among(c.items, item)
	}
}

func (m *meter) inIndex(x *index, item Value) (found bool) {
	if !m.spend(item.readingSteps()) {
		return false
	}
	switch item = item.normalOrSelf(); {
	case item.kind() == kindString:
		_, found = x.texts[item.str()]
	case item.form == &smallForms[0]:
		if _, found = slices.BinarySearch(x.sorted, item.n); !found {
			_, found = x.integers[item.n]
		}
	default:
		found = m.among(x.others, item)
	}
	return found
}

func (m *meter) among(items []Value, item Value) bool {
	for i := 0; i < len(items) && m.spend(1); i++ {
		if m.equal(items[i], item) {
			return true
		}
	}
	return false
}
