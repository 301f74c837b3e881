package auth

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/sync/singleflight"
)

const (
	refreshAfter = time.Minute
	// leastPause between fetches keeps made-up key ids from flooding the issuer.
	leastPause = 500 * time.Millisecond
	maxKeySet  = 1 << 20
)

var errUnknownKey = errors.New("token is signed with an unknown key")

// keyring fetches the key set when it is needed. All who meet a new key id wait
// for one fetch, so a rotation refuses nobody.
type keyring struct {
	url    string
	client *http.Client
	logger *slog.Logger

	// current is replaced only when the set's content changes.
	current atomic.Pointer[keySet]
	triedAt atomic.Int64
	failing atomic.Bool
	flight  singleflight.Group
}

type keySet struct {
	raw  []byte
	keys []jwkset.JWK
}

func newKeyring(url string, config *tls.Config, logger *slog.Logger) *keyring {
	transport := &http.Transport{TLSClientConfig: config, Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	return &keyring{url: url, logger: logger, client: &http.Client{Transport: transport, Timeout: 2 * time.Second}}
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
	time.Sleep(leastPause - k.sinceTried())
	set, err := k.fetch()
	k.triedAt.Store(time.Now().UnixNano())
	k.failing.Store(err != nil)
	if err != nil {
		k.logger.Warn("cannot fetch the key set", "error", err)
	} else if old := k.current.Load(); old == nil || !bytes.Equal(old.raw, set.raw) {
		k.current.Store(set)
	}
	return nil, err
}

func (k *keyring) fetch() (*keySet, error) {
	response, err := k.client.Get(k.url)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	set := &keySet{}
	if set.raw, err = io.ReadAll(io.LimitReader(response.Body, maxKeySet)); err != nil {
		return nil, err
	}
	var listed struct{ Keys []json.RawMessage }
	if err := json.Unmarshal(set.raw, &listed); err != nil || response.StatusCode != http.StatusOK || listed.Keys == nil {
		return nil, fmt.Errorf("auth.jwks answered %s, and no key set", response.Status)
	}
	for _, raw := range listed.Keys {
		// A key of an unknown kind is skipped (RFC 7517 §5).
		if key, err := jwkset.NewJWKFromRawJSON(raw, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{SkipAll: true}); err == nil {
			set.keys = append(set.keys, key)
		}
	}
	return set, nil
}
