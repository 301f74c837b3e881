package setup

import (
	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/facade/config"
)

// Cluster returns how to reach the brokers.
func Cluster(k *config.Kafka) cluster.Options {
	o := cluster.Options{Brokers: config.Strings(k.Brokers), TLS: k.TLS.Config()}
	if k.SASL != nil {
		o.SASL, _ = cluster.Mechanism(k.SASL.Mechanism, k.SASL.User, k.SASL.Password) // the config has checked them
	}
	return o
}
