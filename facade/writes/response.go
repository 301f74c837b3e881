package writes

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"strings"

	"github.com/portico-bff/portico/internal/seal"
)

// maxKeptBody is the largest answer that is stored whole.
const maxKeptBody = 512 << 10

// Headers that say more about an answer than its status can.
const (
	outcomeHeader  = "Portico-Outcome"
	omittedHeader  = "Portico-Omitted"
	replayedHeader = "Idempotent-Replayed"
)

// Response is an answer for a client. It is also the form in which one is stored.
type Response struct {
	Status int               `json:"status"`
	Header map[string]string `json:"header,omitempty"`
	// Detail, if set, makes it a problem document of Portico's, which may blame an Upstream.
	Detail   string `json:"detail,omitempty"`
	Upstream string `json:"upstream,omitempty"`
	// Link is the upstream's own Location, for later steps only.
	Link string `json:"link,omitempty"`
	// Cookies are Set-Cookie lines. No job's URL or callback shows them.
	Cookies []string `json:"cookies,omitempty"`
	Body    []byte   `json:"-"`

	// keyFreed is set if the request waited for an earlier one, which then gave up its key.
	keyFreed bool
}

func problem(status int, detail string) Response { return Response{Status: status, Detail: detail} }

func unavailable(detail string) Response {
	return problem(http.StatusServiceUnavailable, detail).with("Retry-After", "1")
}

func (r Response) with(name, value string) Response {
	header := map[string]string{}
	maps.Copy(header, r.Header)
	header[name], r.Header = value, header
	return r
}

func (r Response) without(names ...string) Response {
	r.Header = maps.Clone(r.Header)
	for _, name := range names {
		delete(r.Header, name)
	}
	return r
}

// omitting notes that a part of the first answer is left out.
func (r Response) omitting(part string) Response {
	return r.with(omittedHeader, strings.TrimPrefix(r.Header[omittedHeader]+", "+part, ", "))
}

func jsonResponse[T any](status int, value T) Response {
	body, _ := json.Marshal(value) // these are Portico's own types, with valid raw parts
	return Response{Status: status, Header: map[string]string{"Content-Type": "application/json"}, Body: body}
}

// pack seals a value as one line of JSON, and a body after it.
func pack[T any](ring seal.Ring, place string, value T, body []byte) []byte {
	line, _ := json.Marshal(value) // as in jsonResponse
	return ring.Seal(place, append(append(line, '\n'), body...))
}

func unpack[T any](ring seal.Ring, place string, sealed []byte) (value T, body []byte, err error) {
	plain, err := ring.Open(place, sealed)
	if err != nil {
		return value, nil, err
	}
	line, body, _ := bytes.Cut(plain, []byte("\n"))
	err = json.Unmarshal(line, &value)
	return value, body, err
}

func packResponse(ring seal.Ring, place string, r Response) []byte {
	if len(r.Body) > maxKeptBody {
		r = r.omitting("body").without("Content-Type", "Content-Encoding")
		r.Body = nil
	}
	return pack(ring, place, r, r.Body)
}

func unpackResponse(ring seal.Ring, place string, sealed []byte) (Response, error) {
	r, body, err := unpack[Response](ring, place, sealed)
	r.Body = body
	return r, err
}
