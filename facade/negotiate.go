package facade

// Fiber's own negotiation gives wrong answers here. Accepts refuses
// "application/json; charset=utf-8" and allows "application/json;q=0, */*".
// AcceptsEncodings refuses "GZIP", and picks gzip from a browser's "gzip, br, zstd".
// Fresh obeys the client's Cache-Control.

import (
	"strconv"
	"strings"

	"github.com/portico-bff/portico/facade/coding"
)

// nextWeighted splits off the first member of a header such as "gzip;q=0.5, br"
// (RFC 9110 §12.4.2).
func nextWeighted(header string) (name string, weight float64, rest string) {
	member, rest, _ := strings.Cut(header, ",")
	name, parameters, _ := strings.Cut(member, ";")
	weight = 1
	for parameters != "" {
		var parameter string
		parameter, parameters, _ = strings.Cut(parameters, ";")
		if key, value, _ := strings.Cut(strings.TrimSpace(parameter), "="); key == "q" || key == "Q" {
			if parsed, err := strconv.ParseFloat(value, 64); err == nil {
				weight = parsed
			}
		}
	}
	return strings.TrimSpace(name), weight, rest
}

// acceptable reads Accept. The most specific range decides for JSON (RFC 9110
// §12.5.1); a stream must be named, and wanted no less.
func acceptable(accept string) (json, stream bool) {
	if accept == "" || accept == "*/*" || accept == "application/json" {
		return true, false
	}
	var jsonWeight, streamWeight float64
	specificity := 0
	for accept != "" {
		name, weight, rest := nextWeighted(accept)
		accept = rest
		for rank, covering := range [...]string{"*/*", "application/*", "application/json"} {
			if rank >= specificity && strings.EqualFold(name, covering) {
				specificity, jsonWeight = rank, weight
			}
		}
		if strings.EqualFold(name, "text/event-stream") {
			streamWeight = weight
		}
	}
	return jsonWeight > 0, streamWeight > 0 && streamWeight >= jsonWeight
}

// chooseEncoding reads Accept-Encoding for a body of that size (RFC 9110 §12.5.3).
func chooseEncoding(header string, size int) (chosen coding.Coding, ok bool) {
	if header == "" {
		return coding.Identity, true
	}
	const unnamed = -1
	weights, others := [...]float64{coding.Identity: unnamed, coding.Gzip: unnamed, coding.Brotli: unnamed, coding.Zstd: unnamed}, float64(unnamed)
	for header != "" {
		name, weight, rest := nextWeighted(header)
		header = rest
		if name == "*" {
			others = weight
		}
		for e, known := range [...]string{coding.Identity: "identity", coding.Gzip: "gzip", coding.Brotli: "br", coding.Zstd: "zstd"} {
			if strings.EqualFold(name, known) {
				weights[e] = weight
			}
		}
	}
	plain := weights[coding.Identity] > 0 || weights[coding.Identity] == unnamed && others != 0
	if plain && size < coding.MinSize {
		return coding.Identity, true
	}
	best := 0.0
	for e, weight := range weights {
		// A wildcard gets gzip, the one that every client can really read.
		if weight == unnamed && coding.Coding(e) == coding.Gzip {
			weight = others
		}
		if weight > 0 && weight >= best {
			chosen, best = coding.Coding(e), weight
		}
	}
	return chosen, best > 0 || plain
}

// listsTag reports whether a precondition names etag (RFC 9110 §8.8.3.2).
// Portico's tags hold no commas.
func listsTag(header, etag string, weakly bool) bool {
	for header != "" {
		var tag string
		tag, header, _ = strings.Cut(header, ",")
		if tag = strings.TrimSpace(tag); weakly {
			tag = strings.TrimPrefix(tag, "W/")
		}
		if tag == etag || tag == "*" {
			return true
		}
	}
	return false
}
