package registry

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
)

// sealer encrypts callbacks' credentials. The bus must replay them, so they cannot
// be hashed as tokens are, and clients often use their token for both.
type sealer []cipher.AEAD // the first seals; any opens

func newSealer(rootTokens ...string) (sealer, error) {
	var s sealer
	for _, token := range rootTokens {
		if token == "" {
			continue
		}
		key, err := hkdf.Key(sha256.New, []byte(token), nil, "portico bus callback uuid", 32)
		if err != nil {
			return nil, err
		}
		block, err := aes.NewCipher(key)
		if err != nil {
			return nil, err
		}
		aead, err := cipher.NewGCMWithRandomNonce(block)
		if err != nil {
			return nil, err
		}
		s = append(s, aead)
	}
	return s, nil
}

// seal binds the credential to its callback, so that editing a record cannot send it elsewhere.
func (s sealer) seal(sub *Subscription) {
	sub.SealedUUID = s[0].Seal(nil, nil, []byte(sub.UUID), []byte(sub.Callback))
}

func (s sealer) open(sub *Subscription) {
	for i, aead := range s {
		if uuid, err := aead.Open(nil, nil, sub.SealedUUID, []byte(sub.Callback)); err == nil {
			sub.UUID, sub.underFormerKey = string(uuid), i > 0
			return
		}
	}
	sub.Locked = true
}
