package facade_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/scene"
)

// writeCertificate puts a new self-signed pair in dir, as name.crt and name.key.
func writeCertificate(t *testing.T, dir, name string) *tls.Config {
	t.Helper()
	config, err := broker.SelfSigned()
	if err != nil {
		t.Fatal(err)
	}
	key, err := x509.MarshalPKCS8PrivateKey(config.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	for file, block := range map[string]*pem.Block{
		name + ".crt": {Type: "CERTIFICATE", Bytes: config.Certificates[0].Certificate[0]}, name + ".key": {Type: "PRIVATE KEY", Bytes: key},
	} {
		if err := os.WriteFile(filepath.Join(dir, file), pem.EncodeToMemory(block), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return config
}

func TestAnUpstreamWithAPrivateAuthorityAndAClientCertificate(t *testing.T) {
	dir := t.TempDir()
	client := writeCertificate(t, dir, "client").Certificates[0].Certificate[0]
	origin := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `[%t,%q]`, string(r.TLS.PeerCertificates[0].Raw) == string(client), r.Proto)
	}))
	origin.TLS, origin.EnableHTTP2, origin.Config.ErrorLog = writeCertificate(t, dir, "server"), true, log.New(io.Discard, "", 0)
	origin.TLS.ClientAuth = tls.RequireAnyClientCert
	origin.StartTLS()
	t.Cleanup(origin.Close)

	ask := func(keys string) scene.Answer {
		return scene.Start(t, apiConfig(patient+keys, item), scene.Env{"API": origin.URL, "DIR": dir}).Get("/p/1")
	}
	ask("").Is(502)
	ask(", tls: {ca: '${DIR}/server.crt'}").Is(502)
	ask(", tls: {ca: '${DIR}/server.crt', cert: '${DIR}/client.crt', key: '${DIR}/client.key'}").Shows(`[true,"HTTP/2.0"]`)
}

func TestTheListenerServesTLSAndAReloadRenewsItsCertificate(t *testing.T) {
	dir, origin := t.TempDir(), scene.NewOrigin(t)
	origin.JSON("/p/1", `1`)
	yaml := "tls: {cert: '${DIR}/own.crt', key: '${DIR}/own.key'}\n" + apiConfig(notified, item)
	first := writeCertificate(t, dir, "own")
	p := scene.Start(t, yaml, scene.Env{"API": origin.URL, "DIR": dir})
	askTrusting := func(server *tls.Config) scene.Answer {
		p.Client.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: broker.Roots(server)}, DisableKeepAlives: true}
		return p.Get("https://" + p.Addr() + "/p/1")
	}
	askTrusting(first).Shows(`1`)
	second := writeCertificate(t, dir, "own")
	if err := p.ReloadWith(yaml); err != nil {
		t.Fatal(err)
	}
	askTrusting(second).Shows(`1`)
	askTrusting(first).Is(0)
}
