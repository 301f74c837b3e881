package config

import (
	"fmt"
	"net/http"
	"strings"
)

// Write is the part of an endpoint that changes something.
type Write struct {
	Send    *Send        `yaml:"send" doc:"pass the write on, as METHOD upstream:/template"`
	Forward []HeaderName `yaml:"forward" doc:"the client headers that the write carries"`
}

// Send is written as METHOD upstream:/template.
type Send struct {
	Method string
	Place  Place
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Send) UnmarshalText(text []byte) error {
	words := strings.Fields(string(text))
	if len(words) != 2 || choose(&s.Method, []byte(words[0]), http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete) != nil {
		return fmt.Errorf("%q must be POST, PUT, PATCH or DELETE and a place, such as PUT products:/products/{id}", text)
	}
	return s.Place.UnmarshalText([]byte(words[1]))
}

// Jobs configures idempotency keys and asynchronous writes.
type Jobs struct {
	written
}

func (j *Jobs) check(*checker) {}

func (e *Endpoint) checkWrite(k *checker) {
	e.refuseKeys(k, Node{}, "a write", "description")
	k.forwardable(e.written, e.Forward)
	k.needsPublishing(e.line(""), "a write")
	if e.Send == nil {
		k.add(e.line(""), "a %s endpoint needs send, such as send: %s products:/products/{id}", e.Method, e.Method)
		return
	}
	k.knownUpstream(e.line("send"), e.Send.Place)
	for _, v := range e.Send.Place.Template.Variables {
		e.use(k, e.line("send"), v.Name, v.InPath)
	}
}
