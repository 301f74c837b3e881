package recording

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/portico-bff/portico/facade/compose"
	"github.com/portico-bff/portico/facade/config"
)

// Report is what a replay of all the recordings found.
type Report struct {
	// Pages counts the recordings, and Untested the GET endpoints that have none.
	Pages, Untested int
	// Failures each start with the file that they are about.
	Failures []string
	// Updated are the files that have been given a new page.
	Updated []string
}

// Verify replays each recording. With update, a page that differs is saved and is no failure.
func (s *Suite) Verify(update bool) (report Report, err error) {
	matched, tested := map[compose.PathUse]bool{}, map[*config.Endpoint]bool{}
	for _, r := range s.recordings {
		fail := func(text string) { report.Failures = append(report.Failures, r.File+": "+r.Request.URL+": "+text) }
		e, page, err := s.replay(r)
		if tested[e] = true; err != nil {
			fail(err.Error())
			continue
		}
		for use, found := range page.Paths {
			matched[use] = matched[use] || found
		}
		for _, contradiction := range page.Contradictions {
			fail(contradiction)
		}
		switch {
		case page.Status == r.Status && canonical(page.Page) == canonical(r.Page):
		case update && page.Status < http.StatusInternalServerError:
			r.Status, r.Page = page.Status, page.Page
			if err := r.Save(); err != nil {
				return report, err
			}
			report.Updated = append(report.Updated, r.File)
		case page.Status != r.Status:
			fail(strings.TrimSpace(fmt.Sprintf("the status is %d, and was %d. %s", page.Status, r.Status, page.Problem)))
		default:
			fail("the page differs; if that is meant, accept it with --update\n" + difference(r.Page, page.Page))
		}
	}
	report.Pages, report.Failures = len(s.recordings), append(report.Failures, unmatched(matched)...)
	for i := range s.Config.Endpoints {
		if e := &s.Config.Endpoints[i].Value; e.Method == http.MethodGet && !tested[e] {
			report.Untested++
		}
	}
	return report, nil
}

func unmatched(matched map[compose.PathUse]bool) (failures []string) {
	for _, use := range slices.SortedFunc(maps.Keys(matched), func(a, b compose.PathUse) int {
		return cmp.Or(strings.Compare(a.File, b.File), a.Line-b.Line, strings.Compare(a.Name, b.Name), cmp.Compare(a.Path, b.Path))
	}) {
		if !matched[use] {
			failures = append(failures, fmt.Sprintf("%s: the path %s of %s matches nothing in any recording; correct it, or record a page that has it",
				use.Source, use.Path, cmp.Or(use.Name, "the endpoint")))
		}
	}
	return failures
}

// difference returns the start of a unified diff. A change to a card repeats for each in a list.
func difference(recorded, now []byte) string {
	const most = 60
	text := string(diff.Diff("recorded", indent(recorded), "now", indent(now)))
	lines := strings.Split(strings.TrimSpace(text), "\n")[1:] // the first only repeats the names
	if len(lines) > most {
		lines = append(lines[:most], fmt.Sprintf("… and %d more lines", len(lines)-most))
	}
	return strings.Join(lines, "\n")
}
