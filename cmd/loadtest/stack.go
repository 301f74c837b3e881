package main

import (
	"context"
	"net/http"
	"strconv"

	"github.com/portico-bff/portico/cmd/loadtest/closedloop"
	"github.com/portico-bff/portico/cmd/loadtest/rig"
	"github.com/portico-bff/portico/fixtures/shop"
)

const (
	partialHeader = "Portico-Partial"
	// coldConnections keeps uncached pages, at 20 calls each, within an upstream's default 64 at once.
	coldConnections = 3
)

// stack is a Portico and what it stands in front of.
type stack struct {
	backend *rig.Backend
	portico *rig.Server
}

func startStack(r *rig.Rig, options shop.Options, settings rig.Settings) (stack, error) {
	backend, err := r.Backend(options)
	if err != nil {
		return stack{}, err
	}
	portico, err := r.Portico(backend, settings)
	return stack{backend, portico}, err
}

// startWarmStack starts a Portico with default settings and puts the first pages in its cache.
func startWarmStack(ctx context.Context, r *rig.Rig, options shop.Options, pages int) (stack, error) {
	s, err := startStack(r, options, rig.Settings{})
	if err != nil {
		return stack{}, err
	}
	return s, warm(ctx, s.portico, pages, plainPages("", pages))
}

// startWithBare starts a warm Portico, and a bare Fiber server that holds the same pages.
func startWithBare(ctx context.Context, r *rig.Rig) (stack, *rig.Server, error) {
	s, err := startWarmStack(ctx, r, shop.Options{}, rig.Pages)
	if err != nil {
		return stack{}, nil, err
	}
	bare, err := r.Bare(s.portico, s.backend, rig.Pages)
	return s, bare, err
}

// contender is the stack's Portico under these requests.
func (s stack) contender(name string, requests closedloop.Requests) *contender {
	return s.rival(name, s.portico, requests)
}

// rival is another server in front of the same shop.
func (s stack) rival(name string, server *rig.Server, requests closedloop.Requests) *contender {
	return &contender{name: name, server: server, backend: s.backend, requests: requests}
}

// plainPages asks for the first search pages in turn, under a prefix and with these header lines.
func plainPages(prefix string, pages int, headers ...string) closedloop.Requests {
	return closedloop.Cycle(pages, func(i int) []byte { return closedloop.Get(prefix+rig.PagePath(i), headers...) })
}

// warm sends count requests, one at a time so that even large pages stay within Portico's bounds. It sends
// them twice, since a page in use is one that has been asked for again.
func warm(ctx context.Context, server *rig.Server, count int, requests closedloop.Requests) error {
	server.AwaitSettled()
	twice := func(buffer []byte, n int) []byte { return requests(buffer, n%count) }
	_, err := closedloop.Run(ctx, closedloop.Load{Addr: server.Addr, Connections: 1, Requests: twice, Status: http.StatusOK, Count: 2 * count})
	return err
}

// signIn returns an Authorization line for each of the users 0 to count-1.
func signIn(backend *rig.Backend, count int) ([]string, error) {
	credentials := make([]string, count)
	for user := range credentials {
		token, err := backend.Issuer.Token(strconv.Itoa(user))
		if err != nil {
			return nil, err
		}
		credentials[user] = "Authorization: Bearer " + token
	}
	return credentials, nil
}
