package upstreams

import (
	"net/http"
	"slices"
	"strings"

	"github.com/portico-bff/portico/internal/uri"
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
		names[i] = uri.Escape(target.Subject())
	}
	slices.Sort(names)
	return Subjects(strings.Join(slices.Compact(names), " "))
}
