package writes

import (
	"errors"

	"github.com/portico-bff/portico/upstreams"
)

// shaped applies an endpoint's answer node to a successful answer, before that is stored.
// captured is nil if the endpoint had no such node when the write came. The write has
// happened, so a body that cannot be shaped is left out and the status stands.
func (u *Setup) shaped(endpoint string, captured []byte, r Response, from upstreams.Target) Response {
	if captured == nil || r.Status >= 400 || len(r.Body) == 0 {
		return r
	}
	var body []byte
	err := errNodeGone
	if node := u.composer.Answer(endpoint); node != nil && from.Upstream != nil {
		body, err = node.Shape(r.Body, from, captured)
	}
	r = r.without("Content-Type", "Content-Encoding", "Content-Range")
	if r.Body = body; err != nil {
		u.service.warn("a write's answer cannot be shaped, so its body is left out", "endpoint", endpoint, "error", err)
		return r.omitting("body")
	}
	return r.with("Content-Type", "application/json")
}

var errNodeGone = errors.New("the config has lost the endpoint's answer node or its upstream")
