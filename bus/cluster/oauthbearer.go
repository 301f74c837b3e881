package cluster

import (
	"context"
	"fmt"
	"strings"

	"github.com/segmentio/kafka-go/sasl"
)

// Tokens gives OAuth2 access tokens. It must be safe for concurrent use.
type Tokens interface {
	// Token returns one that is valid now. Each new connection asks.
	Token(context.Context) (string, error)
	// Reject says that a broker has refused it.
	Reject(token string)
}

// OAuthBearer is the SASL mechanism of RFC 7628, which kafka-go lacks.
type OAuthBearer struct {
	Tokens Tokens
	// Extensions are sent with the token (KIP-342), as some hosted clusters require.
	Extensions map[string]string
}

// Name implements sasl.Mechanism.
func (OAuthBearer) Name() string { return "OAUTHBEARER" }

// Start implements sasl.Mechanism.
func (m OAuthBearer) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	token, err := m.Tokens.Token(ctx)
	if err != nil {
		return nil, nil, err
	}
	message := []byte("n,,\x01auth=Bearer " + token + "\x01")
	for name, value := range m.Extensions {
		message = append(message, name+"="+value+"\x01"...)
	}
	return bearerSession{m.Tokens, token}, append(message, 1), nil
}

type bearerSession struct {
	tokens Tokens
	token  string
}

// Next reads the broker's answer, which is empty unless it explains a refusal (RFC 7628 §3.2.2).
func (s bearerSession) Next(_ context.Context, challenge []byte) (done bool, _ []byte, _ error) {
	if len(challenge) == 0 {
		return true, nil, nil
	}
	s.tokens.Reject(s.token)
	return false, nil, fmt.Errorf("the broker refused the token: %.200q", strings.ReplaceAll(string(challenge), s.token, "…"))
}
