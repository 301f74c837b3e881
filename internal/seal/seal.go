// Package seal encrypts what the bus and writes keep in Kafka, and derives the keys for it.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"slices"
)

// ErrNoKey means that a value was sealed under another key, or has been altered.
var ErrNoKey = errors.New("no configured secret opens this record")

// Key is 256 bits.
type Key [sha256.Size]byte

// Derive returns a secret's key for one purpose: HMAC-SHA256(secret, purpose).
func Derive(secret, purpose string) Key {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(purpose))
	return Key(mac.Sum(nil))
}

// Digest hashes parts, each after its length, so that no two lists have the same bytes.
func Digest(parts ...string) Key {
	hash := sha256.New()
	for _, part := range parts {
		hash.Write(binary.AppendUvarint(nil, uint64(len(part))))
		_, _ = io.WriteString(hash, part) // a hash takes every write
	}
	return Key(hash.Sum(nil))
}

// Ring is a list of keys for AES-256-GCM. The first seals, and any opens.
type Ring []cipher.AEAD

// NewRing returns the ring of some secrets.
func NewRing(secrets []string) (ring Ring) {
	for _, secret := range secrets {
		ring = ring.With(Derive(secret, "portico records"))
	}
	return ring
}

// With returns a ring that has key as its last.
func (r Ring) With(key Key) Ring {
	block, _ := aes.NewCipher(key[:])              // fails only for a key of another size
	aead, _ := cipher.NewGCMWithRandomNonce(block) // fails only for another cipher
	return append(slices.Clip(r), aead)
}

// Seal encrypts plain so that it opens only for the same place. The ring must not be empty.
func (r Ring) Seal(place string, plain []byte) []byte {
	return r[0].Seal(nil, nil, plain, []byte(place))
}

// Open reverses Seal.
func (r Ring) Open(place string, sealed []byte) ([]byte, error) {
	for _, key := range r {
		if plain, err := key.Open(nil, nil, sealed, []byte(place)); err == nil {
			return plain, nil
		}
	}
	return nil, ErrNoKey
}
