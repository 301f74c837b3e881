package upstreams

import (
	"errors"
	"iter"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/internal/uri"
)

// maxCopies is how many resources a document follows one by one. With more, it
// follows every event of their upstreams.
const maxCopies = 500

// resources are what a document is, or holds a copy of, besides its own URL.
type resources struct {
	subjects []string
	// upstreams names those whose events evict the subjects.
	upstreams []string
	// addresses is that of the Set which resolved them.
	addresses string
}

func (r *resources) size() (size int) {
	for _, subject := range r.subjects {
		size += 16 + len(subject)
	}
	return size
}

// findResources reads the standard ways in which an answer names itself and what it embeds.
func (s *Set) findResources(base Target, body string, header http.Header) resources {
	found := resources{addresses: s.addresses}
	foreign := false
	add := func(link string, self bool) {
		targets, outside := s.targetsOf(base, link)
		foreign = foreign || outside
		for _, target := range targets {
			if self && target.Subject() == base.Subject() {
				continue
			}
			if !slices.Contains(found.upstreams, target.Upstream.Name) {
				found.upstreams = append(found.upstreams, target.Upstream.Name)
			}
			if len(found.subjects) > maxCopies || slices.Contains(found.subjects, target.Subject()) {
				continue
			}
			if found.subjects = append(found.subjects, target.Subject()); self {
				found.subjects = target.itemsAbove(found.subjects)
			}
		}
	}
	add(header.Get("Content-Location"), true)
	add(uri.Link(header["Link"], "self"), true)
	for link, top := range selfLinks(body) {
		add(link, top)
	}
	if len(found.subjects) > maxCopies {
		found.subjects = nil
		for _, name := range found.upstreams {
			found.subjects = append(found.subjects, s.Named(name).wholeSubject())
		}
	}
	if foreign {
		found.subjects = append(found.subjects, foreignSubject)
	}
	return found
}

// targetsOf returns the URLs that a self link may mean. Nothing is called, so it
// may have either scheme, as an event may. outside is set if no upstream covers it.
func (s *Set) targetsOf(base Target, link string) (targets []Target, outside bool) {
	link = withoutOptionalQuery(link)
	if link == "" || strings.Contains(link, "{") {
		return nil, false
	}
	target, err := s.Resolve(base, link)
	if err == nil {
		return []Target{target}, false
	}
	foreign, isForeign := errors.AsType[foreignLink](err)
	if isForeign {
		for u, rest := range s.named(foreign.address) {
			targets = append(targets, Target{Upstream: u, Path: u.base + rest})
		}
	}
	return targets, isForeign && targets == nil
}

// withoutOptionalQuery drops the one part of a template without which it still names the same resource.
func withoutOptionalQuery(link string) string {
	link, _, _ = strings.Cut(link, "{?")
	link, _, _ = strings.Cut(link, "{&")
	return link
}

func (s *Set) watchResources(watch *cache.Watch, u *Upstream, r *resources) {
	for _, subject := range r.subjects {
		watch.Add(subject)
	}
	for _, name := range r.upstreams {
		u.relyOn(s.Named(name), watch)
	}
}

// selfLinks yields the own URL of each object in valid JSON that is more than a
// bare link, and whether that object is the whole document. It reads the text
// once, where a tree walk would read it again at each level.
func selfLinks(body string) iter.Seq2[string, bool] {
	type object struct {
		// member is the name of the one being read.
		member  string
		self    string
		hasData bool
	}
	return func(yield func(string, bool) bool) {
		if !strings.Contains(body, `"self"`) && !strings.Contains(body, `"@id"`) && !strings.Contains(body, `"@odata.id"`) {
			return
		}
		var open []object
		member := func(up int) string {
			if up >= len(open) {
				return ""
			}
			return open[len(open)-1-up].member
		}
		inLinks := func(up int) bool {
			return member(up) == "self" && (member(up+1) == "_links" || member(up+1) == "links")
		}

		for i := 0; i < len(body); i++ {
			switch body[i] {
			case '{':
				open = append(open, object{})
			case '}':
				closed := open[len(open)-1]
				open = open[:len(open)-1]
				top := len(open) == 0 && body[0] == '{'
				if closed.self != "" && (top || closed.hasData) && !yield(gjson.Parse(closed.self).Str, top) {
					return
				}
			case '"':
				start := i
				for i++; body[i] != '"'; i++ {
					if body[i] == '\\' {
						i++
					}
				}
				text, last := body[start:i+1], len(open)-1
				switch {
				case strings.HasPrefix(strings.TrimLeft(body[i+1:], " \t\r\n"), ":"):
					open[last].member = text[1 : len(text)-1]
					open[last].hasData = open[last].hasData || !isLinkMember(open[last].member)
				case member(0) == "@id" || member(0) == "@odata.id": // JSON-LD and Hydra; OData
					open[last].self = text
				case inLinks(0): // JSON:API
					open[last-1].self = text
				case member(0) == "href" && inLinks(1): // HAL and JSON:API
					open[last-2].self = text
				}
			}
		}
	}
}

// isLinkMember accepts the members that a bare link may have: they say which
// resource it is, and nothing about its state.
func isLinkMember(name string) bool {
	switch name {
	case "_links", "links", "id", "type", "@id", "@type", "@context", "@odata.id":
		return true
	}
	return false
}
