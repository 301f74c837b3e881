package facade

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/portico-bff/portico/facade/config"
)

func TestAConnectionIdleForLongerThanTheWriteTimeoutIsStillAnswered(t *testing.T) {
	app := newApp(&config.Config{}, newUploads(1, 1, time.Minute), fiber.Config{})
	app.Use(func(*fiber.Ctx) error { return nil })
	app.Handler() // builds the routes
	accepted := make(chan net.Conn, 1)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	for request, want := range map[string]int{
		"PUT / HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n": http.StatusContinue,
		"PUT / HTTP/1.1\r\nHost: x\r\nContent-Length: many\r\n\r\n":                      http.StatusBadRequest,
	} {
		go func() {
			if conn, err := listener.Accept(); err == nil {
				accepted <- conn
				_ = app.Server().ServeConn(conn)
			}
		}()
		client, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		answers := bufio.NewReader(client)
		expect := func(request string, want int) {
			_, _ = io.WriteString(client, request)
			response, err := http.ReadResponse(answers, nil) //nolint:bodyclose // it ends with the connection
			if err != nil || response.StatusCode != want {
				t.Errorf("%q got %v, %v", request, response, err)
			}
		}
		expect("GET / HTTP/1.1\r\nHost: x\r\n\r\n", http.StatusOK)
		_ = (<-accepted).SetWriteDeadline(time.Now()) // as if the time had passed
		expect(request, want)
		client.Close()
	}
}
