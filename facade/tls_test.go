package facade_test

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/poll"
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

func TestAConnectionMayIdleButNotTrickle(t *testing.T) {
	dir, origin := t.TempDir(), scene.NewOrigin(t)
	own := writeCertificate(t, dir, "own")
	origin.JSON("/p/1", `1`)
	for setting, connect := range map[string]func(network, address string) (net.Conn, error){
		"": net.Dial,
		"tls: {cert: '${DIR}/own.crt', key: '${DIR}/own.key'}\n": (&tls.Dialer{Config: &tls.Config{RootCAs: broker.Roots(own)}}).Dial,
	} {
		p := scene.Start(t, setting+"limits: {read: 500ms}\n"+apiConfig(notified, item), scene.Env{"API": origin.URL, "DIR": dir})
		conn, err := connect("tcp", p.Addr())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(scene.Patience))
		answers := bufio.NewReader(conn)
		send := func(end string, want int) {
			t.Helper()
			fmt.Fprint(conn, "GET /p/1 HTTP/1.1\r\nHost: x\r\n"+end)
			response, err := http.ReadResponse(answers, nil)
			if err != nil {
				t.Fatalf("%swaiting for %d: %v", setting, want, err)
			}
			if response.Body.Close(); response.StatusCode != want {
				t.Fatalf("%sgot %d, want %d", setting, response.StatusCode, want)
			}
		}
		send("\r\n", 200)
		time.Sleep(600 * time.Millisecond)
		send("\r\n", 200)
		send("X-Slow: ", 408)
	}
}

// deafListener's connections go silent, without closing, once era has passed theirs.
type deafListener struct {
	net.Listener
	era atomic.Int64
}

type deafConn struct {
	net.Conn
	listener *deafListener
	era      int64
}

func (l *deafListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return deafConn{conn, l, l.era.Load()}, err
}

func (c deafConn) Write(data []byte) (int, error) {
	if c.listener.era.Load() != c.era {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

func (c deafConn) Read(data []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(data); err != nil || c.listener.era.Load() == c.era {
			return n, err
		}
	}
}

func TestASilentHTTP2ConnectionIsReplaced(t *testing.T) {
	t.Parallel()
	origin := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, "%q", r.Proto) }))
	listener := &deafListener{Listener: origin.Listener}
	origin.Listener, origin.EnableHTTP2 = listener, true
	origin.StartTLS()
	t.Cleanup(origin.Close)
	authority := filepath.Join(t.TempDir(), "ca.crt")
	if err := os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: origin.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	p := scene.Start(t, apiConfig("timeout: 500ms, tls: {ca: '${CA}'}", item), scene.Env{"API": origin.URL, "CA": authority})
	answers := func() bool { return p.Get("/p/1").Body == `"HTTP/2.0"` }
	poll.Eventually(t, "it answers", answers)
	listener.era.Add(1)
	poll.Eventually(t, "it answers on a new connection", answers)
}
