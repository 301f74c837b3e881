package compose

import (
	"bytes"
	"sync"
)

const (
	maxPooledBuffer = 1 << 20
	// scratchSlots is enough for a page of 200 products with photos.
	scratchSlots = 512
)

// scratch is the memory that one build works in. With the cache filling the
// heap, garbage is what a build would spend most on.
type scratch struct {
	build build
	walk  walk
	// scope and binding are for the first scope, which in most pages is the only one and has one let.
	scope   scope
	binding [1]binding
	queue   [scratchSlots]visit
	slots   [scratchSlots]slot
	// used counts the slots that need clearing.
	used int
	out  []byte
	key  [keyBuffer]byte
	page Page
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func (s *scratch) release() {
	clear(s.slots[:s.used])
	s.build, s.walk, s.used, s.page = build{}, walk{}, 0, Page{}
	s.scope, s.binding = scope{}, [1]binding{}
	if cap(s.out) <= maxPooledBuffer {
		scratches.Put(s)
	}
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// release returns a copy of text, and gives its memory back to the pool.
func release(buffer *[]byte, text []byte) []byte {
	kept := bytes.Clone(text)
	if cap(text) <= maxPooledBuffer {
		*buffer = text
		buffers.Put(buffer)
	}
	return kept
}
