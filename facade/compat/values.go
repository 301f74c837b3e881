package compat

import (
	"slices"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/apitype"
)

// below returns the path to a member, as in items[].price.
func below(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}

func subject(path string) string {
	if path == "" {
		return "the answer"
	}
	return "the field " + path
}

// value compares what an app can read with what it may now be given.
func (c *changes) value(path string, before, after apitype.Type) {
	if after.Nullable && !before.Nullable {
		c.add("%s is no longer required: it may be null", subject(path))
	}
	c.content(path, before, after)
}

func isObject(t apitype.Type) bool { return t.Kind == apitype.Object || t.Kind == apitype.Union }

func (c *changes) content(path string, before, after apitype.Type) {
	switch {
	case before.Kind == apitype.Open && before.Cases == nil:
		c.open(path, before, after)
	case before.Cases != nil || after.Cases != nil && before.Kind == apitype.Object:
		c.cases(path, before, after)
	case before.Kind == apitype.Number && after.Kind == apitype.Integer:
	case before.Kind != after.Kind:
		c.add("the type of %s changed from %s to %s", subject(path), before.Kind, after.Kind)
	case before.Kind == apitype.Array:
		c.value(path+"[]", *before.Items, *after.Items)
	case before.Kind == apitype.Object:
		c.members(path, before, after)
	}
}

// open passes a type that is stated for the first time, but not the loss of what the value held.
func (c *changes) open(path string, before, after apitype.Type) {
	for after.Items != nil {
		after = *after.Items
	}
	switch {
	case before.Items != nil:
		c.content(path, *before.Items, after)
	case isObject(after) && !after.More:
		c.wasWhole(path)
	}
}

func (c *changes) wasWhole(path string) {
	c.add("%s had all the service's members, and now has only some", subject(path))
}

func (c *changes) members(path string, before, after apitype.Type) {
	if before.More && !after.More {
		c.wasWhole(path)
	}
	for _, m := range before.Members {
		switch now := after.Member(m.Name); {
		case now == nil:
			c.add("%s was removed", subject(below(path, m.Name)))
		case m.Always && !now.Always:
			c.add("%s is no longer required: it may be left out", subject(below(path, m.Name)))
		default:
			c.value(below(path, m.Name), m.Type, now.Type)
		}
	}
}

// cases holds each case that there is now to one that the app knows.
func (c *changes) cases(path string, before, after apitype.Type) {
	if before.Discriminator != "" && before.Discriminator != after.Discriminator {
		c.add("%s was removed", subject(below(path, before.Discriminator)))
		return
	}
	each := func(t apitype.Type) []*apitype.Type {
		if t.Cases == nil {
			return []*apitype.Type{&t}
		}
		return t.Cases
	}
	for _, now := range each(after) {
		var fewest changes
		known := false
		for _, was := range each(before) {
			var found changes
			at := path
			if before.Discriminator != "" {
				if at += "(" + was.Case + ")"; was.Case != now.Case {
					continue
				}
			}
			if found.content(at, *was, *now); !known || len(found) < len(fewest) {
				fewest, known = found, true
			}
		}
		if !known && !now.Conditional {
			c.add("%s has the new case %s, which a generated client cannot decode; add it under a when that leaves older apps out", subject(path), now.Case)
		}
		for _, change := range fewest {
			c.add("%s", change)
		}
	}
}

// body compares two schemas of a request. Where the old one says nothing, nothing is known of what apps send.
func (c *changes) body(before, after []byte) {
	if before != nil && after != nil {
		c.request("body", gjson.ParseBytes(before), gjson.ParseBytes(after))
	}
}

// request compares what an app may send with what is now taken.
func (c *changes) request(path string, before, after gjson.Result) {
	texts := func(schema gjson.Result, key string) (all []string) {
		for _, value := range schema.Get(key).Array() {
			all = append(all, value.String())
		}
		return all
	}
	types := texts(after, "type")
	for _, was := range texts(before, "type") {
		if types != nil && !slices.Contains(types, was) && (was != "integer" || !slices.Contains(types, "number")) {
			c.add("the type of the request's %s changed from %s to %s", path, was, after.Get("type").String())
			return
		}
	}
	for _, name := range texts(after, "required") {
		if !slices.Contains(texts(before, "required"), name) {
			c.add("the request's %s is newly required", below(path, name))
		}
	}
	for _, value := range texts(before, "enum") {
		if allowed := texts(after, "enum"); allowed != nil && !slices.Contains(allowed, value) {
			c.add("the request's %s may no longer be %s", path, value)
		}
	}
	if before.Get("items").Exists() {
		c.request(path+"[]", before.Get("items"), after.Get("items"))
	}
	now := after.Get("properties").Map()
	before.Get("properties").ForEach(func(name, was gjson.Result) bool {
		if member, kept := now[name.Str]; kept {
			c.request(below(path, name.Str), was, member)
		} else {
			c.add("the request's %s was removed", below(path, name.Str))
		}
		return true
	})
}
