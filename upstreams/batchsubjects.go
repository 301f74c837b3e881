package upstreams

import (
	"slices"

	"github.com/portico-bff/portico/internal/uri"
	"github.com/tidwall/gjson"
)

// signature keeps elements apart from whole documents, and from elements that
// were cut or watched by other rules. A reload may change those of another upstream.
func (s *Set) signature(b *Batch, lookup Target) string {
	signature := "\x03" + b.At + "\x03" + b.Key
	if b.Many {
		signature += "\x03many"
	}
	if b.Resource != nil {
		signature += "\x03" + b.Resource.String()
	}
	for u, rule := range s.rulesFor(lookup) {
		if u != lookup.Upstream {
			signature += "\x03" + u.ruleSubject(rule)
		}
	}
	return signature
}

// matchSubjects returns what evicts an id's document. siblings are other elements
// of the same answer, which show where a new match would appear.
func (s *Set) matchSubjects(batch *Batch, lookup Target, id string, matches []gjson.Result, siblings []Target) (subjects []string) {
	for _, element := range matches {
		subjects = append(subjects, s.elementSubjects(batch, lookup, id, element)...)
		if len(subjects) > maxCopies {
			return append(s.lookupSubjects(lookup), lookup.Upstream.wholeSubject())
		}
	}
	if len(matches) == 0 || batch.Many {
		subjects = append(subjects, s.absenceSubjects(batch, lookup, id, siblings)...)
	}
	return subjects
}

// lookupSubjects returns what evicts an element whose own URL is unknown. Any
// event of the upstream may be about it, unless a rule says which ones are.
func (s *Set) lookupSubjects(lookup Target) []string {
	subjects := lookup.itemsAbove([]string{lookup.Subject()})
	for u, rule := range s.rulesFor(lookup) {
		if u == lookup.Upstream && len(rule.When.Names) > 0 {
			return subjects
		}
	}
	return append(subjects, lookup.Upstream.wholeSubject())
}

// absenceSubjects returns what evicts the fact that an id has no further match:
// the batch's URL, and the collection in which a match would appear.
func (s *Set) absenceSubjects(batch *Batch, lookup Target, id string, siblings []Target) []string {
	if batch.Resource != nil {
		path, _ := batch.Resource.Expand(func(string) []string { return []string{id} }) // it has been parsed
		if target, err := lookup.Upstream.Target(path); err == nil {
			siblings = append(slices.Clip(siblings), target)
		}
	}
	if len(siblings) == 0 {
		return s.lookupSubjects(lookup)
	}
	subjects := lookup.itemsAbove([]string{lookup.Subject()})
	for _, sibling := range siblings {
		subjects = append(subjects, sibling.parentSubject())
	}
	return subjects
}

// elementSubjects returns what evicts an element, besides an event for the
// batch's own URL. One whose own URL is known does not go with its siblings.
func (s *Set) elementSubjects(batch *Batch, lookup Target, id string, element gjson.Result) []string {
	own := s.ownURLs(batch, lookup, id, element)
	whole := lookup.Subject()
	if len(own) == 0 {
		return s.lookupSubjects(lookup)
	}
	var subjects []string
	for _, target := range own {
		subjects = target.itemsAbove(append(subjects, target.Subject()))
	}
	// A lookup such as /products/batch lies below the elements' collection, which is no item.
	collection := exactSubject(own[0].parentSubject())
	subjects = append(subjects, slices.DeleteFunc(lookup.itemsAbove(nil), func(above string) bool { return above == collection })...)
	// Siblings' events reach the batch's URL as their parent, or by a rule.
	viaSiblings := own[0].parentSubject() == whole
	ownPath, _ := own[0].Reference()
	for u, rule := range s.rulesFor(lookup) {
		if _, ok := rule.When.Match(ownPath, nil); ok && u == own[0].Upstream {
			viaSiblings = true
		} else {
			subjects = append(subjects, u.ruleSubject(rule))
		}
	}
	if !viaSiblings {
		subjects = append(subjects, whole)
	}
	return subjects
}

// ownURLs finds an element's URL by the config's resource, by its self link, or
// by a rule for the batch whose one variable is the batch's.
func (s *Set) ownURLs(batch *Batch, lookup Target, id string, element gjson.Result) (own []Target) {
	add := func(target Target, err error) {
		if err == nil && target.Subject() != lookup.Subject() {
			own = append(own, target)
		}
	}
	template := batch.Resource
	if template == nil {
		for link, top := range selfLinks(element.Raw) {
			if top {
				targets, _ := s.targetsOf(lookup, link)
				for _, target := range targets {
					add(target, nil)
				}
				return own
			}
		}
		for u, rule := range s.rulesFor(lookup) {
			if u == lookup.Upstream && slices.Equal(rule.When.Names, []string{batch.Variable}) {
				template, _ = uri.ParseTemplate(rule.When.String()) // every pattern is a template
			}
		}
	}
	if template == nil {
		return nil
	}
	// A variable may mean the element's field or the id that found it: watch both.
	for _, fieldFirst := range []bool{true, false} {
		complete := true
		path, err := template.Expand(func(name string) []string {
			value := Text(element.Get(name))
			if name == batch.Variable && (value == "" || !fieldFirst) {
				value = id
			}
			complete = complete && value != ""
			return []string{value}
		})
		if err == nil && complete {
			add(lookup.Upstream.Target(path))
		}
	}
	return slices.Compact(own)
}
