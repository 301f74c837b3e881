// Package problem is the RFC 9457 document that every error is told in.
package problem

import (
	"encoding/json"
	"net/http"
)

// ContentType is the media type of a Document.
const ContentType = "application/problem+json"

// Document has the type about:blank, so its title is the status's name (§4.2.1).
type Document struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	// Upstream names the service at fault, if one is.
	Upstream string `json:"upstream,omitempty"`
	// RequestID finds the request in the logs.
	RequestID string `json:"request_id,omitempty"`
}

// New returns the document for a status.
func New(status int, detail string) Document {
	return Document{Type: "about:blank", Title: http.StatusText(status), Status: status, Detail: detail}
}

// JSON returns the document on one line.
func (d Document) JSON() []byte {
	text, _ := json.Marshal(d) // strings and numbers cannot fail
	return text
}
