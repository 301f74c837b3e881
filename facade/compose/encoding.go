package compose

import (
	"bytes"
	"io"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// Encoding is a content coding.
type Encoding uint8

// The encodings, from the least preferred to the most.
const (
	Identity Encoding = iota
	Gzip
	Brotli
	Zstd
	encodingCount
)

// MinCompressed is the size below which compressing a page saves nothing.
const MinCompressed = 256

var encodingNames = [encodingCount]string{Gzip: "gzip", Brotli: "br", Zstd: "zstd"}

// String returns the name in Content-Encoding, which Identity lacks.
func (e Encoding) String() string { return encodingNames[e] }

type encoded struct {
	once sync.Once
	body []byte
}

type compressor interface {
	io.WriteCloser
	Reset(io.Writer)
}

// Middling levels: a page that changes often is compressed often.
var compressors = [encodingCount]sync.Pool{
	Gzip:   {New: func() any { return gzip.NewWriter(nil) }},
	Brotli: {New: func() any { return brotli.NewWriterOptions(nil, brotli.WriterOptions{Quality: 4, LGWin: 18}) }},
	Zstd: {New: func() any {
		w, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<18)) // the options are valid
		return w
	}},
}

// Encode returns the page's body in an encoding, compressing it the first time.
func (p *Plan) Encode(page *Page, e Encoding) []byte {
	if e == Identity {
		return page.Body
	}
	form := &page.encoded[e]
	form.once.Do(func() {
		buffer := buffers.Get().(*[]byte)
		out := bytes.NewBuffer((*buffer)[:0])
		w := compressors[e].Get().(compressor)
		w.Reset(out)
		// Writing to memory cannot fail.
		_, _ = w.Write(page.Body)
		_ = w.Close()
		compressors[e].Put(w)
		form.body = release(buffer, out.Bytes())
		p.composer.cache.Grow(&page.Entry, cap(form.body))
	})
	return form.body
}
