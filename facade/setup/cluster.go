package setup

import (
	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/internal/oauth"
)

// Cluster returns how to reach the brokers.
func Cluster(k *config.Kafka) cluster.Options {
	o := cluster.Options{Brokers: config.Strings(k.Brokers), TLS: k.TLS.Config()}
	switch account := k.SASL; {
	case account == nil:
	case account.OAuth2 != nil:
		tokens := oauth.NewSource(TokenOptions(account.OAuth2))
		tokens.Close() // only a new connection needs a token, so it is renewed on demand
		bearer := cluster.OAuthBearer{Tokens: tokens, Extensions: map[string]string{}}
		for _, extension := range account.Extensions {
			bearer.Extensions[extension.Name] = extension.Value
		}
		o.SASL = bearer
	default:
		o.SASL, _ = cluster.Mechanism(account.Mechanism, account.User, account.Password) // the config has checked them
	}
	return o
}
