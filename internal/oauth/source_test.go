package oauth

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const secret = "hunter2"

// issuer takes a second to hand out t1, t2 and so on, each for 100 seconds.
type issuer struct {
	asked, issued atomic.Int64
	down          atomic.Bool
}

func (i *issuer) RoundTrip(r *http.Request) (*http.Response, error) {
	i.asked.Add(1)
	time.Sleep(time.Second)
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	if i.down.Load() {
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprintf(w, `{"error": "invalid_client", "error_description": "%s is wrong"}`, secret)
	} else {
		fmt.Fprintf(w, `{"access_token": "t%d", "expires_in": 100}`, i.issued.Add(1))
	}
	return w.Result(), r.Body.Close()
}

// inFakeTime runs a test and returns what was logged.
func inFakeTime(t *testing.T, test func(*testing.T, *Source, *issuer)) string {
	var log bytes.Buffer
	synctest.Test(t, func(t *testing.T) {
		s := NewSource(Options{TokenURL: "http://127.0.0.1/token", ClientID: "portico", ClientSecret: secret, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		i := &issuer{}
		s.client.Transport = i
		test(t, s, i)
		s.Close()
		time.Sleep(time.Minute)
		asked := i.asked.Load()
		if time.Sleep(time.Hour); i.asked.Load() != asked {
			t.Error("it goes on renewing after Close")
		}
	})
	return log.String()
}

func wantToken(t *testing.T, s *Source, want string) {
	t.Helper()
	if got, err := s.Token(t.Context()); got != want || err != nil {
		t.Errorf("got %q, %v; want %s", got, err, want)
	}
}

func TestOnlyTheFirstCallerEverWaits(t *testing.T) {
	inFakeTime(t, func(t *testing.T, s *Source, _ *issuer) {
		wantToken(t, s, "t1")
		for range 2500 {
			time.Sleep(100 * time.Millisecond)
			before := time.Now()
			if _, err := s.Token(t.Context()); err != nil || time.Since(before) > 0 {
				t.Fatalf("waited %v: %v", time.Since(before), err)
			}
		}
		wantToken(t, s, "t4")
	})
}

func TestManyRejectionsOfOneTokenRenewItOnce(t *testing.T) {
	inFakeTime(t, func(t *testing.T, s *Source, _ *issuer) {
		wantToken(t, s, "t1")
		var callers sync.WaitGroup
		for n := range 100 {
			callers.Go(func() {
				time.Sleep(time.Duration(n) * 30 * time.Millisecond)
				s.Reject("t1")
				wantToken(t, s, "t2")
			})
		}
		callers.Wait()
	})
}

func TestAServiceThatRefusesEveryTokenDoesNotFloodTheIssuer(t *testing.T) {
	inFakeTime(t, func(t *testing.T, s *Source, i *issuer) {
		for start := time.Now(); time.Since(start) < time.Minute; time.Sleep(10 * time.Millisecond) {
			token, _ := s.Token(t.Context())
			s.Reject(token)
		}
		if n := i.issued.Load(); n < 4 || n > 10 {
			t.Errorf("%d tokens in a minute", n)
		}
	})
}

func TestAnOutageOfTheIssuerCountsOnlyOnceTheTokenExpires(t *testing.T) {
	log := inFakeTime(t, func(t *testing.T, s *Source, i *issuer) {
		wantToken(t, s, "t1")
		i.down.Store(true)
		time.Sleep(99 * time.Second)
		wantToken(t, s, "t1")
		time.Sleep(2 * time.Second)
		asked := i.asked.Load()
		for range 100 {
			if _, err := s.Token(t.Context()); err == nil || !strings.Contains(err.Error(), "401 invalid_client") || strings.Contains(err.Error(), secret) {
				t.Fatalf("got %v", err)
			}
		}
		if n := i.asked.Load() - asked; n > 1 {
			t.Errorf("callers made %d requests", n)
		}
		i.down.Store(false)
		time.Sleep(10 * time.Second)
		wantToken(t, s, "t2")
	})
	if !strings.Contains(log, "invalid_client") || strings.Contains(log, secret) {
		t.Errorf("the log is %s", log)
	}
}
