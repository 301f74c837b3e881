package config

import (
	"regexp"
	"strings"

	"github.com/xdg-go/stringprep"
)

// SASL is a Kafka account.
type SASL struct {
	written
	Mechanism  string          `yaml:"mechanism" required:"true" doc:"plain, scram-sha-256, scram-sha-512 or oauthbearer"`
	User       string          `yaml:"user" doc:"the user name, for plain and scram"`
	Password   string          `yaml:"password" doc:"the password, such as ${KAFKA_PASSWORD}"`
	OAuth2     *OAuth2         `yaml:"oauth2" doc:"the client credentials, for oauthbearer"`
	Extensions Ordered[string] `yaml:"extensions" doc:"what a hosted cluster wants beside the token, such as logicalCluster"`
}

// saslExtension is a name and value as RFC 7628 §3.1 allows them, on one line.
var saslExtension = regexp.MustCompile(`^[A-Za-z]+\x00[ -~]+$`)

func (s *SASL) check(k *checker) {
	if s == nil {
		return
	}
	switch strings.ToLower(s.Mechanism) {
	case "oauthbearer":
		s.checkBearer(k)
		return
	case "plain":
	case "scram-sha-256", "scram-sha-512":
		_, userErr := stringprep.SASLprep.Prepare(s.User)
		if _, err := stringprep.SASLprep.Prepare(s.Password); err != nil || userErr != nil {
			k.add(s.line("mechanism"), "%s: the user name or password has a character that SCRAM forbids", s.Mechanism)
		}
	default:
		k.add(s.line("mechanism"), "unknown SASL mechanism %q: use plain, scram-sha-256, scram-sha-512 or oauthbearer", s.Mechanism)
		return
	}
	if !s.has("user") || !s.has("password") || s.has("oauth2") || s.has("extensions") {
		k.add(s.line(""), "the mechanism %s needs user and password, and takes no oauth2 or extensions", s.Mechanism)
	}
}

func (s *SASL) checkBearer(k *checker) {
	if s.OAuth2 == nil || s.has("user") || s.has("password") {
		k.add(s.line(""), "oauthbearer needs oauth2, with token_url, client_id and client_secret, in place of user and password")
	}
	s.OAuth2.check(k)
	for _, e := range s.Extensions {
		if e.Name == "auth" || !saslExtension.MatchString(e.Name+"\x00"+e.Value) {
			k.add(e.Line, "the extension %q needs a name of letters, other than auth, and a value of printable ASCII", e.Name)
		}
	}
}
