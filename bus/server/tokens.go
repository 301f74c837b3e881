package server

import (
	"context"
	"crypto/rand"
	"net/http"
	"regexp"
	"strings"

	"github.com/portico-bff/portico/bus/server/registry"
)

var (
	tokenPattern = regexp.MustCompile(`^[a-z0-9_-]{1,64}$`)
	namePattern  = regexp.MustCompile(`^\PC{1,64}$`)
)

type apiToken struct {
	Name  string `json:"name"`
	Token string `json:"token"`
}

func (s *server) createToken(ctx context.Context, c call) error {
	t, err := decode[apiToken](c)
	if err != nil {
		return err
	}
	if t.Token == "" {
		t.Token = strings.ToLower(rand.Text())
	}
	client := registry.Client{ID: registry.IDOf(t.Token), Name: t.Name}
	switch {
	case !namePattern.MatchString(t.Name):
		return badRequest(`"name" must be 1 to 64 printable characters`)
	case !tokenPattern.MatchString(t.Token):
		return badRequest(`"token" must be 1 to 64 lower-case letters, digits, underscores and hyphens`)
	case t.Name == registry.Root.Name || client.ID == s.rootID:
		return badRequest("that name or token is the root's own")
	case t.Name == t.Token:
		return badRequest(`"token" must differ from "name", which every client can see`)
	}
	if err := s.registry.PutClient(ctx, client); err != nil {
		return err
	}
	c.Set("Cache-Control", "no-store")
	return c.Status(http.StatusCreated).JSON(t)
}

// listTokens shows each token's id in its place: the token itself is not kept.
func (s *server) listTokens(_ context.Context, c call) error {
	var tokens []apiToken
	for _, client := range s.registry.Clients() {
		tokens = append(tokens, apiToken{Name: client.Name, Token: client.ID})
	}
	if tokens == nil {
		return c.done(nil)
	}
	return c.JSON(tokens)
}

func (s *server) deleteToken(ctx context.Context, c call) error {
	id := c.Params("token")
	if !registry.IsID(id) {
		id = registry.IDOf(id)
	}
	return c.done(s.registry.DeleteClient(ctx, id))
}
