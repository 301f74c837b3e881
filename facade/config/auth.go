package config

import (
	"net/url"
	"slices"
	"strings"
)

// DiscoveryPath is where, under its own URL, an OpenID Connect issuer describes itself.
const DiscoveryPath = "/.well-known/openid-configuration"

// Auth lists the issuers whose tokens are accepted. One alone is written without the list.
type Auth []Issuer

// Issuer says how one issuer's tokens are verified.
type Issuer struct {
	written
	Name          string          `yaml:"issuer" required:"true" doc:"the iss that tokens must have"`
	JWKS          string          `yaml:"jwks" doc:"the URL of the issuer's JSON Web Key Set; found by OIDC discovery unless set"`
	Audience      []string        `yaml:"audience" doc:"a token's aud must hold one of these"`
	ClientID      []string        `yaml:"client_id" doc:"a token's client_id must be one of these; for access tokens with no aud, such as Cognito's"`
	SubjectPrefix string          `yaml:"subject_prefix" doc:"goes before claims.sub, to keep this issuer's users apart from another's"`
	Claims        Ordered[string] `yaml:"claims" doc:"plain names for claims, such as {tenant: 'custom:tenant'}"`
	IDTokens      bool            `yaml:"id_tokens" doc:"also accept ID tokens, for installed apps that send them"`
	Algorithms    []string        `yaml:"algorithms" doc:"the signature algorithms allowed; all of the asymmetric ones unless set"`
	TLS           *ClientTLS      `yaml:"tls" doc:"how to trust the issuer's server"`
}

// Only asymmetric algorithms: with HMAC, whoever reads the key set could sign.
var algorithms = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}

func (a *Auth) check(k *checker) {
	if a == nil {
		return
	}
	if len(*a) == 0 {
		k.add(k.config.line("auth"), "auth lists no issuer; add one, or leave auth out")
	}
	for i := range *a {
		issuer := &(*a)[i]
		issuer.check(k)
		for _, earlier := range (*a)[:i] {
			switch {
			case earlier.Name == issuer.Name:
				k.add(issuer.line("issuer"), "this issuer is already on line %d; list all its audiences there", earlier.line("issuer"))
			case !earlier.has("subject_prefix") && !issuer.has("subject_prefix"):
				k.add(issuer.line("issuer"), `this issuer and the one on line %d may give one sub to two people; add subject_prefix: "partner:" to one, or subject_prefix: "" if they have the same users`, earlier.line("issuer"))
			}
		}
	}
}

func isWebURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && (u.Scheme == "https" || u.Scheme == "http")
}

func (a *Issuer) check(k *checker) {
	switch {
	case strings.HasSuffix(a.Name, DiscoveryPath):
		k.add(a.line("issuer"), "issuer is the iss of its tokens; leave out %s, which Portico adds", DiscoveryPath)
	case a.has("jwks") && !isWebURL(a.JWKS):
		k.add(a.line("jwks"), "jwks must be a URL such as https://login.example.com/.well-known/jwks.json")
	case !a.has("jwks") && !isWebURL(a.Name):
		k.add(a.line("issuer"), "auth needs jwks, since this issuer is not a URL to discover its keys from")
	}
	if len(a.Audience)+len(a.ClientID) == 0 {
		k.add(a.line("audience"), "auth needs audience, or client_id if its tokens have no aud; otherwise a token for any other app would pass")
	}
	if a.Name == "" || slices.Contains(a.Audience, "") || slices.Contains(a.ClientID, "") {
		k.add(a.line("issuer"), "issuer, audience and client_id must not be empty, or any token signed by these keys would pass")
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
