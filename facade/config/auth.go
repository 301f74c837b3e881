package config

import (
	"net/url"
	"slices"
	"strings"
)

// Auth says how tokens are verified.
type Auth struct {
	written
	JWKS       string     `yaml:"jwks" required:"true" doc:"the URL of the issuer's JSON Web Key Set"`
	Issuer     string     `yaml:"issuer" required:"true" doc:"the iss that tokens must have"`
	Audience   string     `yaml:"audience" required:"true" doc:"the aud that tokens must have"`
	Algorithms []string   `yaml:"algorithms" doc:"the signature algorithms allowed; all of the asymmetric ones unless set"`
	TLS        *ClientTLS `yaml:"tls" doc:"how to trust the key set's server"`
}

// Only asymmetric algorithms: with HMAC, whoever reads the key set could sign.
var algorithms = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}

func (a *Auth) check(k *checker) {
	if a == nil {
		return
	}
	if u, err := url.Parse(a.JWKS); err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		k.add(a.line("jwks"), "jwks must be a URL such as https://login.example.com/.well-known/jwks.json")
	}
	if a.Issuer == "" || a.Audience == "" {
		k.add(a.line("issuer"), "issuer and audience must not be empty, or any token signed by these keys would pass")
	}
	for i, name := range a.Algorithms {
		if err := choose(&a.Algorithms[i], []byte(name), algorithms...); err != nil {
			k.add(a.line("algorithms"), "the algorithm %q is not allowed; choose from %s", name, strings.Join(algorithms, ", "))
		}
	}
	if len(a.Algorithms) == 0 {
		a.Algorithms = slices.Clone(algorithms)
	}
	a.TLS.load(k)
}
