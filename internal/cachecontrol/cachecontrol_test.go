package cachecontrol

import (
	"strings"
	"testing"
	"time"
)

func TestLifetimeAndPrivacy(t *testing.T) {
	const minute = time.Minute
	for header, want := range map[string]struct {
		lifetime time.Duration
		private  bool
	}{
		"":                                        {Absent, false},
		"Public,, MAX-AGE=60 ,":                   {minute, false},
		`max-age="60"`:                            {minute, false},
		"max-age=60.0":                            {minute, false},
		"max-age=600, max-age=60":                 {minute, false},
		"max-age=0, s-maxage=60":                  {minute, false},
		"s-maxage=60, stale-while-revalidate":     {minute, false},
		"max-age=99999999999999999999":            {(1<<31 - 1) * time.Second, false},
		"max-age=-1":                              {0, false},
		"max-age":                                 {0, false},
		"no-cache=Set-Cookie,private":             {0, true},
		`no-cache="Set-Cookie, X",Private`:        {0, true},
		`private="Set-Cookie", max-age=60`:        {minute, true},
		"max-age=60; private":                     {minute, true},
		"max-age=60 private":                      {minute, true},
		`note="a \", private, b", max-age=60`:     {minute, false},
		`note="ends in \\", private, max-age=60,`: {minute, true},
	} {
		if got, err := Parse(header); err != nil || got.Lifetime() != want.lifetime || got.Private != want.private {
			t.Errorf("%s gives %+v, %v", header, got, err)
		}
	}
}

func TestWhatMayHideARestrictionIsAnError(t *testing.T) {
	for _, header := range []string{`x="a, private`, `x="a, private, y="b"`, `"private"`, `max-age=soon`, `max-age=60private`, "private\u00a0", `=1`} {
		if got, err := Parse(header); err == nil {
			t.Errorf("%s gives %+v", header, got)
		}
	}
}

func FuzzNothingSwallowsARestriction(f *testing.F) {
	for _, seed := range []string{"", "no-cache=Set-Cookie", `x="`, `x="\`, `x=\`, `a="b",c`, "max-age=", "max-age=1.5;s-maxage=-3"} {
		f.Add(seed, seed)
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		// Quotes on both sides may rightly enclose it.
		if strings.Contains(before, `"`) {
			after = strings.ReplaceAll(after, `"`, "")
		}
		r, err := Parse(before + ",private, no-store," + after)
		if err == nil && (!r.Private || !r.NoStore || min(r.MaxAge, r.SMaxAge, r.StaleIfError, r.StaleWhileRevalidate) < Absent) {
			t.Errorf("got %+v", r)
		}
	})
}
