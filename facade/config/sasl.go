package config

import (
	"strings"

	"github.com/xdg-go/stringprep"
)

// SASL is a Kafka account.
type SASL struct {
	written
	Mechanism string `yaml:"mechanism" required:"true" doc:"plain, scram-sha-256 or scram-sha-512"`
	User      string `yaml:"user" required:"true" doc:"the user name"`
	Password  string `yaml:"password" required:"true" doc:"the password, such as ${KAFKA_PASSWORD}"`
}

func (s *SASL) check(k *checker) {
	if s == nil {
		return
	}
	switch strings.ToLower(s.Mechanism) {
	case "plain":
	case "scram-sha-256", "scram-sha-512":
		_, userErr := stringprep.SASLprep.Prepare(s.User)
		if _, err := stringprep.SASLprep.Prepare(s.Password); err != nil || userErr != nil {
			k.add(s.line("mechanism"), "%s: the user name or password has a character that SCRAM forbids", s.Mechanism)
		}
	default:
		k.add(s.line("mechanism"), "unknown SASL mechanism %q: use plain, scram-sha-256 or scram-sha-512", s.Mechanism)
	}
}
