package upstreams

import (
	"math/big"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// elements returns those of one answer to a batch, or says why it has none to read.
func (b *Batch) elements(body string) (elements []gjson.Result, problem string) {
	root := gjson.Parse(body)
	switch value := root.Get(b.At); {
	case value.IsArray():
		elements = value.Array()
	case b.isElement(value):
		// Some services give a lone match without the array,
		return []gjson.Result{value}, ""
	case value.Type != gjson.Null || b.holdsSomethingElse(root):
		return nil, "its answer to a batch has no array at " + b.At
	case !value.Exists() && b.isElement(root):
		// and some without the envelope too.
		return []gjson.Result{root}, ""
	}
	// HAL and protobuf leave an empty array out, so nothing there means no matches.
	if !slices.ContainsFunc(elements, b.isElement) && slices.ContainsFunc(elements, func(e gjson.Result) bool { return e.Type != gjson.Null }) {
		return nil, "no element of its answer to a batch has " + b.Key
	}
	return elements, ""
}

func (b *Batch) isElement(value gjson.Result) bool { return !value.IsArray() && b.idOf(value) != "" }

func (b *Batch) idOf(element gjson.Result) string { return Text(element.Get(b.Key)) }

// holdsSomethingElse reports whether an answer with nothing at At has an error,
// or elements in another place, and so is no empty list.
func (b *Batch) holdsSomethingElse(root gjson.Result) (found bool) {
	if b.isElement(root) {
		return false
	}
	if !root.IsObject() {
		return len(root.Array()) > 0
	}
	for _, report := range []gjson.Result{root.Get("error"), root.Get("errors.0")} {
		found = found || report.IsObject() || report.Str != "" || report.Type == gjson.True
	}
	for _, holder := range []gjson.Result{root, root.Get("_embedded"), root.Get("data")} {
		holder.ForEach(func(_, member gjson.Result) bool {
			found = found || member.IsArray() && b.isElement(member.Get("0"))
			return !found
		})
	}
	return found
}

// unclarity is why an id with no match cannot be called missing.
type unclarity uint8

const (
	// unclearID: one element fits it and another id. A lookup of it alone will tell.
	unclearID unclarity = iota + 1
	// unclearElement: several elements, or ones in an unknown spelling, may be its.
	unclearElement
)

// match finds the elements of each id. An id that no element spells exactly takes
// another spelling of itself, if only one can be meant; otherwise it is unclear.
func (b *Batch) match(ids []string, elements []gjson.Result) (matches map[string][]gjson.Result, unclear map[string]unclarity) {
	byID := map[string][]gjson.Result{}
	for _, element := range elements {
		if id := b.idOf(element); id != "" {
			byID[id] = append(byID[id], element)
		}
	}
	matches, unclear = map[string][]gjson.Result{}, map[string]unclarity{}
	var unmatched []string
	for _, id := range ids {
		if found := byID[id]; found != nil {
			matches[id] = found
		} else {
			unmatched = append(unmatched, id)
		}
	}
	if unmatched == nil {
		return matches, unclear
	}

	asked, answered := map[string]int{}, map[string][]string{}
	for _, id := range ids {
		asked[foldID(id)]++
	}
	strays := 0
	for id := range byID {
		folded := foldID(id)
		if answered[folded] = append(answered[folded], id); asked[folded] == 0 {
			strays++
		}
	}
	for _, id := range unmatched {
		folded := foldID(id)
		switch spellings := answered[folded]; {
		case len(spellings) == 1 && asked[folded] == 1:
			matches[id] = byID[spellings[0]]
		case len(spellings) == 1:
			unclear[id] = unclearID
		// Elements that nobody asked for may be the missing ones in a spelling
		// that is not known here. If there are more, the service lists everything.
		case len(spellings) > 0 || 0 < strays && strays <= len(unmatched):
			unclear[id] = unclearElement
		}
	}
	return matches, unclear
}

var (
	decimalID = regexp.MustCompile(`^[+-]?\d{1,40}(\.\d{1,40})?(e[+-]?\d{1,2})?$`)
	uuidID    = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
)

// foldID is equal for ids that differ in letter case, padding, a UUID's hyphens,
// or how one number is written.
func foldID(id string) string {
	id = strings.ToLower(strings.TrimSpace(id))
	if uuidID.MatchString(id) {
		id = strings.ReplaceAll(id, "-", "")
	}
	if decimalID.MatchString(id) {
		if number, ok := new(big.Rat).SetString(id); ok {
			return number.RatString()
		}
	}
	return id
}

// Text returns a JSON value as it goes into a URL. A number keeps its digits.
func Text(value gjson.Result) string {
	switch value.Type {
	case gjson.String:
		return value.Str
	case gjson.Null:
		return ""
	default:
		return value.Raw
	}
}
