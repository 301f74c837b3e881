// Package coding compresses bodies in HTTP's content codings (RFC 9110 §8.4.1).
package coding

import (
	"bytes"
	"io"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// Coding is a content coding.
type Coding uint8

// The codings, from the least preferred to the most.
const (
	Identity Coding = iota
	Gzip
	Brotli
	Zstd
	// Count is how many there are.
	Count
)

// MinSize is the size below which compressing a body saves nothing.
const MinSize = 256

var names = [Count]string{Gzip: "gzip", Brotli: "br", Zstd: "zstd"}

// String returns the name in Content-Encoding, which Identity lacks.
func (c Coding) String() string { return names[c] }

type compressor interface {
	io.WriteCloser
	Reset(io.Writer)
}

// Middling levels: a page that changes often is compressed often.
var compressors = [Count]sync.Pool{
	Gzip:   {New: func() any { return gzip.NewWriter(nil) }},
	Brotli: {New: func() any { return brotli.NewWriterOptions(nil, brotli.WriterOptions{Quality: 4, LGWin: 18}) }},
	Zstd: {New: func() any {
		w, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<18)) // the options are valid
		return w
	}},
}

// Append appends body to out in this coding, which must not be Identity.
func (c Coding) Append(out, body []byte) []byte {
	buffer := bytes.NewBuffer(out)
	w := compressors[c].Get().(compressor)
	defer compressors[c].Put(w)
	w.Reset(buffer)
	// Writing to memory cannot fail.
	_, _ = w.Write(body)
	_ = w.Close()
	return buffer.Bytes()
}
