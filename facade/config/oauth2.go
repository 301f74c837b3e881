package config

import (
	"net/url"
	"strings"
)

// OAuth2 is a client that gets its own tokens from an issuer (RFC 6749 §4.4).
type OAuth2 struct {
	written
	TokenURL     string     `yaml:"token_url" required:"true" doc:"the issuer's token endpoint"`
	ClientID     string     `yaml:"client_id" required:"true" doc:"the client's name at the issuer"`
	ClientSecret string     `yaml:"client_secret" required:"true" doc:"its secret"`
	Scopes       []string   `yaml:"scopes" doc:"the scopes to ask for"`
	Audience     string     `yaml:"audience" doc:"the API that the token is for, if the issuer needs to be told"`
	TLS          *ClientTLS `yaml:"tls" doc:"a private authority or a client certificate for the issuer"`
}

func (o *OAuth2) check(k *checker) {
	if o == nil {
		return
	}
	// A secret that was read from a file often ends in a line break.
	o.ClientID, o.ClientSecret = strings.TrimSpace(o.ClientID), strings.TrimSpace(o.ClientSecret)
	if o.ClientID == "" || o.ClientSecret == "" {
		k.add(o.line("client_secret"), "client_id and client_secret must not be empty")
	}
	if u, err := url.Parse(o.TokenURL); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil {
		k.add(o.line("token_url"), "token_url must be an http:// or https:// URL with no user name, such as https://id.example.com/oauth/token")
	}
	o.TLS.load(k)
}
