package recording

// Locking: recorder.mu guards calls and sent. Each call is made once, outside it.

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/auth"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/internal/jsondepth"
	"github.com/portico-bff/portico/internal/uri"
	"github.com/portico-bff/portico/upstreams"
)

// Record builds the page at link against the live services of the config at
// path. The recording holds no credential, and is to be saved in folder.
func Record(path, folder, link string, header http.Header) (*Recording, error) {
	target, err := url.Parse(uri.Escape(link))
	if err != nil || !strings.HasPrefix(target.Path, "/") {
		return nil, errors.New("give the path of a page, such as /v1/search?q=oak")
	}
	r := &Recording{Version: version, Request: Request{URL: target.RequestURI(), Headers: map[string]string{}}}
	for name := range header {
		r.Request.Headers[name] = header.Get(name)
	}
	variables := map[string]string{}
	c, err := load(path, func(name string) (string, bool) {
		variables[name] = os.Getenv(name)
		return os.LookupEnv(name)
	})
	if err != nil {
		return nil, err
	}
	sent, err := r.capture(c)
	if err != nil {
		return nil, err
	}
	r.redact(c, variables, sent)
	r.File = filepath.Join(folder, r.Request.fileName(r.user))

	// The page comes from a replay, so it has no credential either, and is sure to pass.
	suite, err := open(path, []*Recording{r})
	if err != nil {
		return nil, err
	}
	_, page, err := suite.replay(r)
	if err == nil && page.Status != r.Status {
		err = fmt.Errorf("its status would be %d", page.Status)
	}
	if err != nil {
		return nil, fmt.Errorf("the page cannot be built once its credentials are taken out; if the config has one in it, write that as ${NAME_KEY}: %w", err)
	}
	r.Page = page.Page
	return r, nil
}

// capture fills in all but the page. It returns the headers that went to the upstreams.
func (r *Recording) capture(c *config.Config) (sent []http.Header, err error) {
	e, request, err := route(c, r.Request)
	if err != nil {
		return nil, err
	}
	var identity *auth.Identity
	if token, ok := auth.Bearer(r.Request.Headers["Authorization"]); ok && e.Auth != config.AuthNone {
		verifier := auth.New(c.Auth, e.Claims, cache.New(cache.Options{Local: true}), slog.Default(), nil)
		if identity, err = verifier.Verify(token, cache.Now()); err != nil {
			return nil, fmt.Errorf("the token was refused: %w", err)
		}
		r.Request.Claims, r.user = identity.Select(claimsRead(e)), identity.Subject
	}
	live := &recorder{maxBody: int64(c.Limits.Body), calls: map[string]func() (Call, error){}}
	page, err := build(c, e, request, identity, live)
	switch {
	case err != nil:
		return nil, err
	case page.Status == http.StatusUnauthorized:
		return nil, fmt.Errorf("%s Send one with -H \"Authorization: Bearer $TOKEN\"", page.Problem)
	case page.Status >= http.StatusInternalServerError:
		return nil, fmt.Errorf("there is no page to record: %d. %s", page.Status, page.Problem)
	}
	live.mu.Lock()
	calls, sent := maps.Clone(live.calls), live.sent
	live.mu.Unlock()
	r.Status, r.Calls = page.Status, []Call{}
	for _, name := range slices.Sorted(maps.Keys(calls)) {
		call, err := calls[name]()
		if err != nil {
			return nil, fmt.Errorf("%s gave no answer to record: %w", call.Upstream, err)
		}
		r.Calls = append(r.Calls, call)
	}
	r.noteUpstreams(c)
	return sent, nil
}

// noteUpstreams lists those whose host was called or linked to.
func (r *Recording) noteUpstreams(c *config.Config) {
	mentioned := string(marshal(r.Calls))
	for _, call := range r.Calls {
		mentioned += c.Upstreams.Get(call.Upstream).URL.Host + " "
	}
	r.Upstreams = map[string]string{}
	for _, u := range c.Upstreams {
		if strings.Contains(mentioned, u.Value.URL.Host) {
			r.Upstreams[u.Name] = u.Value.URL.String()
		}
	}
}

// recorder calls the live services. A call that a page makes twice gets its first answer again, as in a replay.
type recorder struct {
	maxBody int64

	mu    sync.Mutex
	calls map[string]func() (Call, error)
	sent  []http.Header
}

func (*recorder) adapt(*upstreams.Options) {}

func (r *recorder) answer(call Call, request *http.Request, send func() (*http.Response, error)) (Call, error) {
	name := call.String()
	r.mu.Lock()
	once := r.calls[name]
	if once == nil {
		once = sync.OnceValues(func() (Call, error) { return r.call(call, send) })
		r.calls[name], r.sent = once, append(r.sent, request.Header.Clone())
	}
	r.mu.Unlock()
	return once()
}

func (r *recorder) call(call Call, send func() (*http.Response, error)) (Call, error) {
	response, err := send()
	if err != nil {
		return call, err
	}
	defer response.Body.Close()
	call.Status, call.Link, call.Location = response.StatusCode, strings.Join(response.Header["Link"], ", "), response.Header.Get("Location")
	if call.Status >= http.StatusMultipleChoices {
		return call, nil // no page shows the body of an error
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, r.maxBody+1))
	if int64(len(body)) > r.maxBody {
		return call, errors.New("it is larger than limits.body")
	}
	switch body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff"))); {
	case len(body) == 0:
	case jsondepth.Exceeds(body, 256) || !gjson.ValidBytes(body) || !utf8.Valid(body):
		call.NotJSON = true
	default:
		call.Answer = body
	}
	return call, err
}
