package upstreams

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dunglas/httpsfv"

	"github.com/portico-bff/portico/internal/cachecontrol"
)

// maxGroups is four times what RFC 9875 §2 asks a cache to support.
const maxGroups = 128

// rules are what a response's headers say about keeping it.
type rules struct {
	// lifetime counts only if explicit.
	lifetime                           time.Duration
	staleWhileRevalidate, staleIfError time.Duration
	explicit                           bool
	noStore, private, variesByAll      bool
	etag, lastModified                 string
	groups                             []string
}

// update reads a response. After a 304, r holds the stored rules, and only the
// fields that came again replace them (RFC 9111 §3.2).
func (r *rules) update(header http.Header) {
	date, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		date = time.Now()
	}
	hasMaxAge := false
	if directives := header["Cache-Control"]; directives != nil {
		hasMaxAge = r.readCacheControl(strings.Join(directives, ", "))
	}
	if expires := header["Expires"]; expires != nil && !hasMaxAge {
		at, _ := http.ParseTime(expires[0]) // an invalid date is in the past (RFC 9111 §5.3)
		r.explicit, r.lifetime = true, max(at.Sub(date), 0)
	}
	if vary := header["Vary"]; vary != nil {
		// Every other header that a caller can influence is already in the key.
		r.variesByAll = strings.Contains(strings.Join(vary, ","), "*")
	}
	if etag := header.Get("Etag"); etag != "" {
		r.etag = strings.Clone(etag)
	}
	if value := header.Get("Last-Modified"); value != "" {
		// A second change within the same second would be taken for none (RFC 9110 §8.8.2.2).
		r.lastModified = ""
		if modified, err := http.ParseTime(value); err == nil && date.Sub(modified) >= time.Second {
			r.lastModified = strings.Clone(value)
		}
	}
	if header["Cache-Groups"] != nil {
		r.groups = Groups(header, "Cache-Groups")
	}
}

// readCacheControl reports whether the directives give a lifetime.
func (r *rules) readCacheControl(text string) bool {
	d, err := cachecontrol.Parse(text)
	if err != nil {
		// What cannot be read may have forbidden keeping.
		r.noStore = true
		return true
	}
	r.noStore, r.private = d.NoStore, d.Private
	r.explicit, r.lifetime = d.Lifetime() != cachecontrol.Absent, max(d.Lifetime(), 0)
	r.staleWhileRevalidate, r.staleIfError = max(d.StaleWhileRevalidate, 0), max(d.StaleIfError, 0)
	if d.ForbidsStale() {
		r.staleWhileRevalidate, r.staleIfError = 0, 0
	}
	return r.explicit
}

// initialAge is how old a response was on arrival (RFC 9111 §4.2.3). Date has
// only whole seconds, so it gets one second's grace.
func initialAge(header http.Header) (age time.Duration) {
	first, _, _ := strings.Cut(header.Get("Age"), ",")
	if first != "" {
		seconds, _ := strconv.ParseUint(strings.TrimSpace(first), 10, 31) // too large gives the largest; malformed is ignored (§5.1)
		age = time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(header.Get("Date")); err == nil {
		age = max(age, time.Since(date)-time.Second)
	}
	return age
}

// Groups reads a list of cache groups (RFC 9875). Bare tokens count as strings.
func Groups(header http.Header, name string) (groups []string) {
	if header[name] == nil {
		return nil
	}
	list, _ := httpsfv.UnmarshalList(header[name]) // a field that fails to parse is ignored (RFC 9651 §4.2)
	for _, member := range list {
		item, _ := member.(httpsfv.Item)
		switch value := item.Value.(type) {
		case string:
			groups = append(groups, value)
		case httpsfv.Token:
			groups = append(groups, string(value))
		}
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// forbids says why an answer may not serve anyone but the request it was
// fetched for, or returns "".
func (r *rules) forbids(req request) string {
	switch {
	case r.noStore:
		return "its Cache-Control is no-store, or cannot be read"
	case r.variesByAll:
		return "it has Vary: *"
	case r.private && !req.personal() && !req.Upstream.Shared:
		return "it is private, and was fetched without a credential"
	case len(r.groups) > maxGroups:
		return "it is in more than 128 cache groups"
	}
	return ""
}

// keptUntilTold reports whether notifications take the place of a lifetime. A
// credential that Portico did not verify may have been revoked meanwhile, and a
// 403 can end without the resource changing.
func (req request) keptUntilTold(status int) bool {
	return req.Upstream.Notified && (!req.credential || req.verified) && status != http.StatusForbidden
}
