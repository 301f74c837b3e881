package registry

import (
	"crypto/hkdf"
	"crypto/sha256"

	"github.com/portico-bff/portico/internal/seal"
)

// sealer encrypts callbacks' credentials. The bus must replay them, so they cannot
// be hashed as tokens are, and clients often use their token for both.
type sealer struct{ ring seal.Ring }

func newSealer(rootTokens ...string) (s sealer, _ error) {
	for _, token := range rootTokens {
		if token == "" {
			continue
		}
		key, err := hkdf.Key(sha256.New, []byte(token), nil, "portico bus callback uuid", len(seal.Key{}))
		if err != nil {
			return s, err
		}
		s.ring = s.ring.With(seal.Key(key))
	}
	return s, nil
}

// seal binds the credential to its callback, so that editing a record cannot send it elsewhere.
func (s sealer) seal(sub *Subscription) { sub.SealedUUID = s.ring.Seal(sub.Callback, []byte(sub.UUID)) }

func (s sealer) open(sub *Subscription) {
	uuid, err := s.ring[:1].Open(sub.Callback, sub.SealedUUID)
	if err != nil {
		uuid, err = s.ring[1:].Open(sub.Callback, sub.SealedUUID)
		sub.underFormerKey = err == nil
	}
	sub.UUID, sub.Locked = string(uuid), err != nil
}
