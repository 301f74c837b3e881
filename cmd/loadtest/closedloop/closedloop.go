// Package closedloop is an HTTP/1.1 load generator that costs less per request than the servers it
// measures, so that one core of load can saturate one core of server. Each connection sends its next
// request as soon as it has read the last answer.
package closedloop

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http/httputil"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/sync/errgroup"
)

const (
	readBuffer    = 128 << 10
	answerTimeout = 30 * time.Second
)

// Requests appends the bytes of request number n to buffer. It is called concurrently.
type Requests func(buffer []byte, n int) []byte

// Get returns the bytes of a GET with these header lines, each as "Name: value".
func Get(path string, headers ...string) []byte {
	request := []byte("GET " + path + " HTTP/1.1\r\nHost: localhost\r\n")
	for _, header := range headers {
		request = append(request, header+"\r\n"...)
	}
	return append(request, "\r\n"...)
}

// Cycle repeats count requests in order, having made each once.
func Cycle(count int, request func(i int) []byte) Requests {
	made := make([][]byte, count)
	for i := range made {
		made[i] = request(i)
	}
	return func(buffer []byte, n int) []byte { return append(buffer, made[n%count]...) }
}

// Load is what to send.
type Load struct {
	Addr        string // host:port
	Connections int
	Requests    Requests
	Status      int           // any other status fails the run
	Duration    time.Duration // stop after this long, if not 0
	Count       int           // stop after this many requests, if not 0
}

// Result is what a run measured.
type Result struct {
	Latencies []time.Duration // one for each answer, in ascending order
	Bytes     int64           // of bodies, as sent
	Elapsed   time.Duration
}

// Run sends the load until its Duration or Count is reached. If ctx ends first, that is an error.
func Run(ctx context.Context, load Load) (Result, error) {
	group, ctx := errgroup.WithContext(ctx)
	shared := run{Load: load, began: time.Now()}
	results := make([]Result, load.Connections)
	for i := range results {
		group.Go(func() error { return shared.connection(ctx, &results[i]) })
	}
	if err := group.Wait(); err != nil {
		return Result{}, fmt.Errorf("load %s: %w", load.Addr, err)
	}
	total := Result{Elapsed: time.Since(shared.began)}
	for _, result := range results {
		total.Latencies = append(total.Latencies, result.Latencies...)
		total.Bytes += result.Bytes
	}
	slices.Sort(total.Latencies)
	return total, nil
}

type run struct {
	Load
	began time.Time
	sent  atomic.Int64
}

func (r *run) connection(ctx context.Context, result *Result) error {
	conn, err := net.Dial("tcp", r.Addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	reader := bufio.NewReaderSize(conn, readBuffer)
	var request []byte
	var header fasthttp.ResponseHeader
	deadlineSet := -time.Second
	for ctx.Err() == nil {
		start, n := time.Since(r.began), int(r.sent.Add(1)-1)
		if (r.Duration > 0 && start >= r.Duration) || (r.Count > 0 && n >= r.Count) {
			return nil
		}
		if start-deadlineSet >= time.Second { // moving it for every request would be measurable
			deadlineSet = start
			if err := conn.SetDeadline(time.Now().Add(answerTimeout)); err != nil {
				return err
			}
		}
		request = r.Requests(request[:0], n)
		if _, err := conn.Write(request); err != nil {
			return err
		}
		// Others go first: by this connection's turn its answer has usually come, which saves a read that finds nothing.
		runtime.Gosched()
		if err := header.Read(reader); err != nil {
			return err
		}
		if header.StatusCode() != r.Status {
			return fmt.Errorf("got status %d, not %d", header.StatusCode(), r.Status)
		}
		size, err := skipBody(reader, &header)
		if err != nil {
			return err
		}
		result.Bytes += size
		result.Latencies = append(result.Latencies, time.Since(r.began)-start)
	}
	return context.Cause(ctx)
}

func skipBody(reader *bufio.Reader, header *fasthttp.ResponseHeader) (int64, error) {
	if header.StatusCode() == fasthttp.StatusNotModified {
		return 0, nil
	}
	if header.ContentLength() >= 0 {
		size, err := reader.Discard(header.ContentLength())
		return int64(size), err
	}
	size, err := io.Copy(io.Discard, httputil.NewChunkedReader(reader))
	if err != nil {
		return 0, err
	}
	_, err = reader.Discard(len("\r\n")) // the empty trailer
	return size, err
}
