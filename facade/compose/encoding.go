package compose

import (
	"sync"

	"github.com/portico-bff/portico/facade/coding"
)

// encoded is a page's body in one content coding.
type encoded struct {
	once sync.Once
	body []byte
}

// Encode returns the page's body in a coding, compressing it the first time.
func (p *Plan) Encode(page *Page, c coding.Coding) []byte {
	if c == coding.Identity {
		return page.Body
	}
	form := &page.encoded[c]
	form.once.Do(func() {
		buffer := buffers.Get().(*[]byte)
		form.body = release(buffer, c.Append((*buffer)[:0], page.Body))
		p.composer.cache.Grow(&page.Entry, cap(form.body))
	})
	return form.body
}
