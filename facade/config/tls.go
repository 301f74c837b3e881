package config

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
)

// ServerTLS is a listener's certificate.
type ServerTLS struct {
	written
	Cert string `yaml:"cert" required:"true" doc:"a PEM file with the certificate chain"`
	Key  string `yaml:"key" required:"true" doc:"a PEM file with the private key"`

	loaded *tls.Config
}

// ClientTLS is how to trust, and be known to, another server.
type ClientTLS struct {
	written
	CA         string `yaml:"ca" doc:"a PEM file with the authorities to trust in place of the system's"`
	Cert       string `yaml:"cert" doc:"a PEM file with a client certificate"`
	Key        string `yaml:"key" doc:"a PEM file with its private key"`
	ServerName string `yaml:"server_name" doc:"the name to expect in the certificate, if not the host's"`

	loaded *tls.Config
	// digest changes when the files do.
	digest string
}

// Config returns the loaded certificate, or nil if t is nil.
func (t *ServerTLS) Config() *tls.Config {
	if t == nil {
		return nil
	}
	return t.loaded
}

// Config returns the loaded settings, or nil if t is nil.
func (t *ClientTLS) Config() *tls.Config {
	if t == nil {
		return nil
	}
	return t.loaded
}

func (t *ClientTLS) fromScalar(text string) error {
	var on string
	if choose(&on, []byte(text), "true", "yes", "on") != nil {
		return fmt.Errorf("write true to trust the system's authorities, or give ca, cert and key; leave it out for none")
	}
	return nil
}

func (t *ServerTLS) load(k *checker) {
	if t != nil {
		certificates, _ := k.keyPair(t.written, t.Cert, t.Key)
		t.loaded = &tls.Config{Certificates: certificates}
	}
}

func (t *ClientTLS) load(k *checker) {
	if t == nil {
		return
	}
	t.loaded = &tls.Config{ServerName: t.ServerName}
	var authorities, certificate []byte
	if t.CA != "" {
		t.loaded.RootCAs, authorities = x509.NewCertPool(), k.read(t.written, "ca", t.CA)
		if authorities != nil && !t.loaded.RootCAs.AppendCertsFromPEM(authorities) {
			k.add(t.line("ca"), "%s holds no PEM certificate", t.CA)
		}
	}
	if (t.Cert == "") != (t.Key == "") {
		k.add(t.line("cert"), "a client certificate needs both cert and key")
	} else if t.Cert != "" {
		t.loaded.Certificates, certificate = k.keyPair(t.written, t.Cert, t.Key)
	}
	t.digest = fmt.Sprintf("%x", sha256.Sum256(append(authorities, certificate...)))
}

func (k *checker) keyPair(section written, certFile, keyFile string) (_ []tls.Certificate, certPEM []byte) {
	cert, key := k.read(section, "cert", certFile), k.read(section, "key", keyFile)
	if cert == nil || key == nil {
		return nil, nil
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		k.add(section.line("cert"), "cert and key must be a matching PEM pair: %v", err)
	}
	return []tls.Certificate{pair}, cert
}

func (k *checker) read(section written, key, path string) []byte {
	if !filepath.IsAbs(path) {
		path = filepath.Join(k.files.folder(section.line(key)), path)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		k.add(section.line(key), "%s: %v; a relative path starts at this file's folder", key, err)
		return nil
	}
	return content
}
