package registry

import (
	"context"
	"crypto/hkdf"
	"crypto/sha256"

	"github.com/portico-bff/portico/internal/seal"
)

// newRing returns the keys that encrypt callbacks' credentials. The bus must replay those,
// so they cannot be hashed as tokens are, and clients often use their token for both.
func newRing(rootTokens ...string) (ring seal.Ring, _ error) {
	for _, token := range rootTokens {
		if token == "" {
			continue
		}
		key, err := hkdf.Key(sha256.New, []byte(token), nil, "portico bus callback uuid", len(seal.Key{}))
		if err != nil {
			return nil, err
		}
		ring = ring.With(seal.Key(key))
	}
	return ring, nil
}

// sealAndWrite binds the credential to its callback, so that editing a record cannot send it elsewhere.
func (r *Registry) sealAndWrite(ctx context.Context, s Subscription) error {
	s.SealedUUID = r.ring.Seal(s.Callback, []byte(s.UUID))
	return write(ctx, r, kindSubscription, s.Client, s)
}

func (r *Registry) openUUID(s *Subscription) {
	uuid, err := r.ring[:1].Open(s.Callback, s.SealedUUID)
	if err != nil {
		uuid, err = r.ring[1:].Open(s.Callback, s.SealedUUID)
		s.underFormerKey = err == nil
	}
	s.UUID, s.Locked = string(uuid), err != nil
}
