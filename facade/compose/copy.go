package compose

import (
	"bytes"
	"slices"

	"github.com/tidwall/gjson"
	"github.com/tidwall/pretty"

	"github.com/portico-bff/portico/facade/screen"
)

func (p *projector) copyValue(f *fragment, value gjson.Result, pick screen.Selection) {
	start := len(f.text)
	f.text = appendPicked(f.text, value, pick, start+p.room())
	p.copied += len(f.text) - start
}

// appendPicked copies bytes, so numbers keep their digits. Only white space goes,
// and the members that pick leaves out. It gives up once out is longer than limit.
func appendPicked(out []byte, value gjson.Result, pick screen.Selection, limit int) []byte {
	start := len(out)
	switch {
	case !value.Exists():
		return append(out, "null"...)
	case value.Type != gjson.JSON:
		return append(out, value.Raw...)
	case pick == nil:
		out = append(out, value.Raw...)
		return out[:start+len(pretty.UglyInPlace(out[start:]))]
	case value.IsArray():
		out = append(out, '[')
		value.ForEach(func(_, element gjson.Result) bool {
			out = append(appendPicked(out, element, pick, limit), ',')
			return len(out) <= limit
		})
		return append(bytes.TrimSuffix(out, []byte(",")), ']')
	}
	for _, choice := range pick {
		out = appendPicked(append(append(out, ','), choice.Label...), value.Get(gjson.Escape(choice.Name)), choice.Below, limit)
	}
	if len(pick) == 0 {
		return append(out, "{}"...)
	}
	out[start] = '{'
	return append(out, '}')
}

// copyUnclaimed copies an object's members, without the names that the config
// gives: a discriminator, and those of the object that it is merged into.
func (p *projector) copyUnclaimed(f *fragment, n *screen.Node, object gjson.Result) {
	outer := n
	for outer.Merge {
		outer = outer.Parent
	}
	claimed, separator := outer.MemberNames(), ""
	if outer.Tag != nil {
		claimed = append(claimed, outer.Discriminator)
	}
	if f.text = append(append(f.text, '{'), n.Tag...); n.Tag != nil {
		separator = ","
	}
	if n.Pick != nil {
		object = gjson.ParseBytes(appendPicked(nil, object, n.Pick, p.room()))
	}
	object.ForEach(func(name, value gjson.Result) bool {
		if object.IsObject() && !slices.Contains(claimed, name.Str) {
			f.write(separator + name.Raw + ":")
			p.copyValue(f, value, nil)
			separator = ","
		}
		return true
	})
	f.write("}")
}
