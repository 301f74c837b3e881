package compose

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// Text draws the explanation as a tree, for a terminal.
func (e *Explanation) Text() string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s: %d %s, %d bytes in %s", e.Endpoint, e.Status, http.StatusText(e.Status), e.Bytes, duration(e.TookMS))
	if e.Cached {
		out.WriteString("; clients get a kept page")
	}
	if e.Partial > 0 {
		fmt.Fprintf(&out, "; partial, %d failed", e.Partial)
	}
	if out.WriteString("\n"); e.Problem != "" {
		out.WriteString(e.Problem + "\n")
	}
	writeSteps(&out, e.Fetches, "", map[string]bool{})
	if slowest, fetched := findSlowest(e.Fetches); fetched > 1 {
		fmt.Fprintf(&out, "slowest: %s, %s\n", slowest.place(), duration(slowest.TookMS))
	}
	for _, note := range e.Notes {
		out.WriteString("note: " + note + "\n")
	}
	return out.String()
}

func duration(ms float64) time.Duration {
	d := time.Duration(ms * float64(time.Millisecond))
	if d > 10*time.Second {
		return d.Round(time.Second)
	}
	return d.Round(100 * time.Microsecond)
}

// findSlowest returns the slowest of the steps that were not hits, and their number.
func findSlowest(steps []*Step) (slowest *Step, fetched int) {
	var visit func([]*Step)
	visit = func(steps []*Step) {
		for _, s := range steps {
			if s.Outcome != "hit" {
				if fetched++; slowest == nil || s.TookMS > slowest.TookMS {
					slowest = s
				}
			}
			visit(s.Children)
		}
	}
	visit(steps)
	return slowest, fetched
}

// place is what was asked for.
func (s *Step) place() string {
	if s.Upstream == "" {
		return "(computed)"
	}
	return strings.TrimSpace(s.Method + " " + s.Upstream + ":" + cmp.Or(s.Sent, s.Path))
}

// writeSteps spells out each batch's call once, and notes it in sent.
func writeSteps(out *strings.Builder, steps []*Step, indent string, sent map[string]bool) {
	for i, s := range steps {
		branch, below := "├─ ", "│  "
		if i == len(steps)-1 {
			branch, below = "└─ ", "   "
		}
		place := s.place()
		if s.Sent != "" && sent[place] {
			place = "in the same call"
		} else if s.Sent != "" {
			sent[place] = true
		}
		if s.Element != "" {
			place += " (" + s.Element + ")"
		}
		fmt.Fprintf(out, "%s%s%s %s  %s", indent, branch, cmp.Or(s.Field, "(page)"), place, s.Outcome)
		if s.Status != 0 {
			fmt.Fprintf(out, " %d", s.Status)
		}
		if s.Outcome != "hit" {
			fmt.Fprintf(out, ", took %s", duration(s.TookMS))
		}
		if s.Outcome == "hit" || s.Outcome == "stale" {
			fmt.Fprintf(out, ", age %s", duration(s.AgeMS))
		}
		if s.LastEventMS != nil {
			fmt.Fprintf(out, ", last event %s ago", duration(*s.LastEventMS))
		}
		out.WriteString("\n")
		note := func(label, text string) {
			if text != "" {
				fmt.Fprintf(out, "%s%s  %s: %s\n", indent, below, label, text)
			}
		}
		if s.Outcome == "stale" {
			note("stale because", s.Problem)
		} else {
			note("problem", s.Problem)
		}
		note("not kept", s.Unkept)
		for _, path := range s.Unmatched {
			note("matched nothing", path)
		}
		writeSteps(out, s.Children, indent+below, sent)
	}
}
