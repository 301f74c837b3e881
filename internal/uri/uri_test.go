package uri_test

import (
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/portico-bff/portico/internal/uri"
)

func always(value string) func(string) []string {
	return func(string) []string { return []string{value} }
}

func TestTemplateVariables(t *testing.T) {
	for text, want := range map[string][]uri.Variable{
		"/a/{id}{/part:3}{;v}{#f}":     {{Name: "id", InPath: true}, {Name: "part", InPath: true}, {Name: "v"}, {Name: "f"}},
		"/a{?q,id*}{&claims.sub}":      {{Name: "q", Parameter: "q"}, {Name: "id", Parameter: "id"}, {Name: "claims.sub", Parameter: "claims.sub"}},
		"/a?page%5Bn%5D={n}&r={x}-{y}": {{Name: "n", Parameter: "page[n]"}, {Name: "x", Parameter: "r"}, {Name: "y"}},
	} {
		if template, err := uri.ParseTemplate(text); err != nil || !slices.Equal(template.Variables, want) {
			t.Errorf("%s: got %+v, %v; want %+v", text, template, err, want)
		}
	}
	for _, text := range []string{"/{a", "/a}", "/{}", "/{a-b}", "/{a:0}", strings.Repeat("{a}", 300), strings.Repeat("a", 20_000)} {
		if _, err := uri.ParseTemplate(text); err == nil {
			t.Errorf("%.20s was taken for a template", text)
		}
	}
}

func TestPatterns(t *testing.T) {
	for _, c := range []struct {
		pattern, path string
		want          []string // nil for no match
	}{
		{"/", "/", []string{}},
		{"/café/{id}", "/caf%c3%a9/a%2Fb/", []string{"a%2Fb"}},
		{"/{a}/v{b}.json", "/x/v2.json", []string{"x", "2"}},
		{"/p/{id}", "/p/", nil},
		{"/p/{id}", "/p/1/2", nil},
		{"/p/{id}.json", "/p/.json", nil},
		{"/p/q", "/p%2Fq", nil},
	} {
		pattern, err := uri.ParsePattern(c.pattern)
		if err != nil {
			t.Fatal(err)
		}
		if got, ok := pattern.Match(c.path, nil); ok != (c.want != nil) || ok && !slices.Equal(got, c.want) {
			t.Errorf("%s on %s gave %q, %v; want %q", c.pattern, c.path, got, ok, c.want)
		}
	}
}

func TestLinkHeader(t *testing.T) {
	for header, want := range map[string]string{
		`</1>; rel="prev", </3?a=1,2;b>; rel="next"`:    "/3?a=1,2;b",
		`</3>;REL=Next;title=x`:                         "/3",
		`</3>; rel="last next"`:                         "/3",
		`</1>; title="a, </2>; rel=next"; rel=prev`:     "",
		`</1>; title="\"; rel=next", </3> ; rel = next`: "/3",
		`</1>; rel=next-archive, /2; rel=next`:          "",
	} {
		if got := uri.Link([]string{"</0>; rel=first", header}, "next"); got != want {
			t.Errorf("%s gave %q, want %q", header, got, want)
		}
	}
}

func TestClimbs(t *testing.T) {
	for path, want := range map[string]bool{
		"/a/..": true, "/%2e%2E/a": true, "/a%2F..%2Fb": true, `/a\..\b`: true, "/..;x/a": true, "/./a": true,
		"/a..b": false, "/...": false, "/.well-known": false, "/%252e%252e": false,
	} {
		if uri.Climbs(path) != want {
			t.Errorf("Climbs(%s) is not %v", path, want)
		}
	}
}

// A value stays inside its place: it adds no segment, parameter or fragment.
func FuzzTemplate(f *testing.F) {
	f.Add("/a/{id}{?q,page}", "a/b?c#d&e=f")
	f.Add("/a?x={x:3}{&y*}{/z}{.e}{;p}", "café %2F")
	f.Add("{+path}{#f}", "%")
	f.Fuzz(func(t *testing.T, text, value string) {
		template, err := uri.ParseTemplate(text)
		if err != nil || value == "" {
			return
		}
		_, _ = template.Pattern() // it may refuse, but not panic
		plain, plainErr := template.Expand(always("x"))
		got, err := template.Expand(always(value))
		if err != nil || plainErr != nil || strings.Contains(text, "{+") || strings.Contains(text, "{#") {
			return
		}
		for _, delimiter := range []string{"/", "?", "#", "&", "=", " "} {
			if strings.Count(got, delimiter) != strings.Count(plain, delimiter) {
				t.Errorf("%q with %q gave %q", text, value, got)
			}
		}
	})
}

func FuzzPattern(f *testing.F) {
	f.Add("/p/{id}", "a/b")
	f.Add("//", "a")
	f.Add("/café/v{a}.json/{b.c}/", "%2F ")
	f.Fuzz(func(t *testing.T, text, value string) {
		pattern, err := uri.ParsePattern(text)
		if err != nil || value == "" {
			return
		}
		path, _ := pattern.Fill(always(value))
		values, ok := pattern.Lookup(path)
		if !ok || pattern.Compare(pattern) != 0 {
			t.Fatalf("%q does not match its own %q", text, path)
		}
		for _, name := range pattern.Names {
			if got := values(name); got[0] != value {
				t.Errorf("%q read %q back from %q as %q", text, value, path, got)
			}
		}
	})
}

func FuzzSpelling(f *testing.F) {
	for _, seed := range []string{"/a b/é?q=\"x\" y", "/a%2fb/../%zz", "http://Host:80/base/", "http://a?", `</a>; rel="next"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		escaped := uri.Escape(text)
		if uri.Escape(escaped) != escaped || strings.ContainsFunc(escaped, func(r rune) bool { return r <= ' ' || r >= 0x7f }) {
			t.Errorf("%q became %q, which is not ready to send", text, escaped)
		}
		if _, err := url.PathUnescape(text); err == nil && uri.Canonical(escaped) != uri.Canonical(text) {
			t.Errorf("%q and %q name different paths", text, escaped)
		}
		if base, err := uri.ParseBase(text); err == nil && (base.User != nil || strings.ContainsAny(base.String(), "?#") || strings.HasSuffix(base.String(), "/")) {
			t.Errorf("%q gave the base %q", text, base)
		}
		if link := uri.Link([]string{text}, "next"); link != "" && !strings.Contains(text, "<"+link+">") {
			t.Errorf("%q gave the link %q", text, link)
		}
	})
}
