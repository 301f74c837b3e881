package recording

// Locking: player.mu guards missing.

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/apitype"
	"github.com/portico-bff/portico/facade/auth"
	"github.com/portico-bff/portico/facade/compose"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/upstreams"
)

// Suite is a config and the recordings to replay through it.
type Suite struct {
	Config     *config.Config
	recordings []*Recording
}

// Open reads the config at path, and the recordings in folder.
func Open(path, folder string) (*Suite, error) {
	recordings, err := ReadAll(folder)
	if err != nil {
		return nil, err
	}
	return open(path, recordings)
}

// open gives the config the placeholders that the recordings have in place of its secrets.
func open(path string, recordings []*Recording) (*Suite, error) {
	c, err := load(path, func(name string) (string, bool) {
		if slices.ContainsFunc(recordings, func(r *Recording) bool { return slices.Contains(r.Secrets, name) }) {
			return placeholder + name, true
		}
		return os.LookupEnv(name)
	})
	return &Suite{c, recordings}, err
}

// replay builds a recording's page with no network. It fails if the config needs what was not recorded.
func (s *Suite) replay(r *Recording) (*config.Endpoint, *compose.Explanation, error) {
	e, request, err := route(s.Config, r.Request)
	if err != nil {
		return nil, nil, err
	}
	var identity *auth.Identity
	if r.Request.Claims != nil {
		identity = auth.Recorded(r.Request.Claims, e.Claims)
		for _, name := range claimsRead(e) {
			if !gjson.GetBytes(r.Request.Claims, gjson.Escape(name)).Exists() {
				return nil, nil, fmt.Errorf("the page reads the claim %s, which was not recorded; record it again", name)
			}
		}
	}
	p := &player{calls: map[string]Call{}, urls: map[string]*url.URL{}}
	for _, call := range r.Calls {
		p.calls[call.String()] = call
	}
	for name, address := range r.Upstreams {
		var base config.BaseURL
		if err := base.UnmarshalText([]byte(address)); err != nil {
			return nil, nil, fmt.Errorf("upstreams.%s: %w", name, err)
		}
		p.urls[name] = base.URL
	}
	page, err := build(s.Config, e, request, identity, p)
	if err != nil {
		return nil, nil, err
	}
	return e, page, p.err()
}

// player answers from a recording.
type player struct {
	calls map[string]Call
	urls  map[string]*url.URL

	mu      sync.Mutex
	missing []string
}

func (p *player) adapt(o *upstreams.Options) {
	if o.OAuth2 = nil; p.urls[o.Name] != nil {
		o.URL = p.urls[o.Name]
	}
}

func (p *player) answer(call Call, _ *http.Request, _ func() (*http.Response, error)) (Call, error) {
	if recorded, ok := p.calls[call.String()]; ok {
		return recorded, nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.missing = append(p.missing, call.String())
	return call, errors.New("it was not recorded")
}

func (p *player) err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	missing := slices.Compact(slices.Sorted(slices.Values(p.missing)))
	const shown = 5
	if len(missing) > shown {
		missing = append(missing[:shown], fmt.Sprintf("and %d more", len(missing)-shown))
	}
	if len(missing) > 0 {
		return fmt.Errorf("the page needs calls that were not recorded; record it again:\n  %s", strings.Join(missing, "\n  "))
	}
	return nil
}

// Samples returns the values that the config's nodes give for the recordings.
func (s *Suite) Samples() (apitype.Samples, error) {
	samples := apitype.Samples{}
	for _, r := range s.recordings {
		e, page, err := s.replay(r)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r.File, err)
		}
		if page.Page != nil {
			samples.Add(e.Root, page.Page)
		}
	}
	return samples, nil
}
