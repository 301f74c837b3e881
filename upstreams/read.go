package upstreams

import (
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// Read is one request for a document. Equal reads by one caller share an answer.
type Read struct {
	Target
	// Body is JSON for a service that reads by POST, and "" for a GET.
	Body string
	// Watch is what else evicts the answer, besides an event for Target.
	Watch Subjects
}

// Method returns GET or POST.
func (r Read) Method() string {
	if r.Body != "" {
		return http.MethodPost
	}
	return http.MethodGet
}

// Subjects is a set of eviction subjects, in a form that can be compared.
type Subjects string

// SubjectsOf returns the subjects of these URLs.
func SubjectsOf(targets ...Target) Subjects {
	names := make([]string, len(targets))
	for i, target := range targets {
		names[i] = target.Upstream.Name + ":" + url.QueryEscape(target.Subject())
	}
	slices.Sort(names)
	return Subjects(strings.Join(slices.Compact(names), " "))
}

// all yields each subject after the name of its upstream.
func (s Subjects) all() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for name := range strings.FieldsSeq(string(s)) {
			upstream, escaped, _ := strings.Cut(name, ":")
			subject, _ := url.QueryUnescape(escaped) // SubjectsOf escaped it
			if !yield(upstream, subject) {
				return
			}
		}
	}
}

// subjects returns what is known to evict the answer before the read is sent, its own URL first.
func (r Read) subjects() []string {
	subjects := r.itemsAbove([]string{r.Subject()})
	for _, subject := range r.Watch.all() {
		subjects = append(subjects, subject)
	}
	// The URL of a read by POST does not say what it is about.
	if r.Body != "" && r.Watch == "" && r.Upstream.Notified {
		subjects = append(subjects, r.Upstream.wholeSubject())
	}
	return subjects
}
