package auth

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/singleflight"

	"github.com/portico-bff/portico/facade/config"
)

const (
	refreshAfter = time.Minute
	// minPause between fetches keeps made-up key ids from flooding the issuer.
	minPause    = 500 * time.Millisecond
	maxDocument = 1 << 20
)

var errUnknownKey = errors.New("token is signed with an unknown key")

// keyring fetches the key set when it is needed. All who meet a new key id wait
// for one fetch, so a rotation refuses nobody.
type keyring struct {
	issuer *config.Issuer
	client *http.Client
	logger *slog.Logger

	// current is replaced only when the set's content changes.
	current atomic.Pointer[keySet]
	triedAt atomic.Int64
	failing atomic.Bool
	flight  singleflight.Group
}

type keySet struct {
	// url is where it came from.
	url  string
	raw  []byte
	keys []jwkset.JWK
}

func newKeyring(c *config.Issuer, logger *slog.Logger) *keyring {
	transport := &http.Transport{TLSClientConfig: c.TLS.Config(), Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	return &keyring{issuer: c, logger: logger.With("issuer", c.Name), client: &http.Client{Transport: transport, Timeout: 2 * time.Second}}
}

// find returns the keys that may have signed the token, and the set that has them.
func (k *keyring) find(token *jwt.Token) (jwt.VerificationKeySet, *keySet, error) {
	set := k.current.Load()
	found := set.match(token)
	switch age := k.sinceTried(); {
	case len(found.Keys) == 0 || age > 2*refreshAfter:
		<-k.flight.DoChan("", k.refresh)
		set = k.current.Load()
		found = set.match(token)
	case age > refreshAfter:
		k.flight.DoChan("", k.refresh)
	}
	switch {
	case len(found.Keys) > 0:
		return found, set, nil
	case k.failing.Load():
		return found, nil, ErrUnavailable
	}
	return found, nil, errUnknownKey
}

func (k *keyring) sinceTried() time.Duration {
	return time.Since(time.Unix(0, k.triedAt.Load())).Abs()
}

func (s *keySet) match(token *jwt.Token) (found jwt.VerificationKeySet) {
	if s == nil {
		return found
	}
	id, _ := token.Header["kid"].(string)
	for _, key := range s.keys {
		m := key.Marshal()
		if (id == "" || id == m.KID) && (m.ALG == "" || string(m.ALG) == token.Method.Alg()) && m.USE != jwkset.UseEnc {
			found.Keys = append(found.Keys, key.Key())
		}
	}
	return found
}

// refresh keeps the old keys if the issuer cannot be reached.
func (k *keyring) refresh() (any, error) {
	time.Sleep(minPause - k.sinceTried())
	err := k.fetch()
	k.triedAt.Store(time.Now().UnixNano())
	k.failing.Store(err != nil)
	if err != nil {
		k.logger.Warn("cannot fetch the key set", "error", err)
	}
	return nil, err
}

func (k *keyring) fetch() (err error) {
	old, set := k.current.Load(), &keySet{url: k.issuer.JWKS}
	if set.url == "" {
		if set.url, err = k.discover(); err != nil && old == nil {
			return err
		} else if err != nil {
			// A withdrawn key must stop working even while discovery is down.
			k.logger.Warn("cannot discover the key set; its last URL stays in use", "error", err)
			set.url = old.url
		}
	}
	var listed struct{ Keys []json.RawMessage }
	if set.raw, err = k.get(set.url, &listed); err != nil {
		return err
	}
	if listed.Keys == nil {
		return errors.New("the answer has no keys member")
	}
	if old != nil && old.url == set.url && bytes.Equal(old.raw, set.raw) {
		return nil
	}
	for _, raw := range listed.Keys {
		// A key of an unknown kind does not spoil the set (RFC 7517 §5).
		if key, err := parseKey(raw); err != nil {
			k.logger.Warn("a key cannot be used, so tokens signed with it are refused", "kid", gjson.GetBytes(raw, "kid").Str, "error", err)
		} else {
			set.keys = append(set.keys, key)
		}
	}
	k.current.Store(set)
	return nil
}

// parseKey ignores the certificates beside a key. Trust comes from the set's
// URL, and Go refuses some that issuers publish, such as one with a negative serial number.
func parseKey(raw []byte) (jwkset.JWK, error) {
	var key jwkset.JWKMarshal
	if err := json.Unmarshal(raw, &key); err != nil {
		return jwkset.JWK{}, err
	}
	key.X5C, key.X5T, key.X5TS256, key.X5U = nil, "", "", ""
	return jwkset.NewJWKFromMarshal(key, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{SkipAll: true})
}

// discover asks the issuer where its keys are (OpenID Connect Discovery §4).
func (k *keyring) discover() (string, error) {
	var described struct {
		Issuer string
		JWKS   string `json:"jwks_uri"`
	}
	name := k.issuer.Name
	switch _, err := k.get(strings.TrimSuffix(name, "/")+config.DiscoveryPath, &described); {
	case err != nil:
		return "", fmt.Errorf("OIDC discovery: %w; if the issuer has none, set jwks", err)
	case described.Issuer != name:
		return "", fmt.Errorf("OIDC discovery names the issuer %q; write it exactly so, or set jwks", described.Issuer)
	case !strings.HasPrefix(described.JWKS, "https://") && (strings.HasPrefix(name, "https://") || described.JWKS == ""):
		return "", errors.New("OIDC discovery gives no https jwks_uri; set jwks")
	}
	return described.JWKS, nil
}

// get decodes the JSON at url into v, and returns it too.
func (k *keyring) get(url string, v any) ([]byte, error) {
	response, err := k.client.Get(url)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxDocument))
	if err == nil && (response.StatusCode != http.StatusOK || json.Unmarshal(body, v) != nil) {
		err = fmt.Errorf("%s answered %s, and not the JSON expected", response.Request.URL.Path, response.Status)
	}
	return body, err
}
