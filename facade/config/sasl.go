package config

import "github.com/portico-bff/portico/bus/cluster"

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
	if _, err := cluster.Mechanism(s.Mechanism, s.User, s.Password); err != nil {
		k.add(s.line("mechanism"), "%v", err)
	}
}
