package wire

import "encoding/binary"

// cursor reads the encodings that kafka-go's protocol.Unmarshal does not. Once
// it runs past the end, short is true and every read gives zero.
type cursor struct {
	rest  []byte
	short bool
}

func (c *cursor) take(n int64) []byte {
	if n < 0 || n > int64(len(c.rest)) {
		c.rest, c.short = nil, true
		return nil
	}
	taken := c.rest[:n:n]
	c.rest = c.rest[n:]
	return taken
}

// fixed reads a big-endian integer of size bytes.
func (c *cursor) fixed(size int64) (n int64) {
	for _, b := range c.take(size) {
		n = n<<8 | int64(b)
	}
	return n
}

func (c *cursor) int16() int16 { return int16(c.fixed(2)) }
func (c *cursor) int32() int32 { return int32(c.fixed(4)) }
func (c *cursor) int64() int64 { return c.fixed(8) }

func (c *cursor) uvarint() uint64 {
	n, size := binary.Uvarint(c.rest)
	if size <= 0 {
		size = -1
	}
	c.take(int64(size))
	return n
}

func (c *cursor) varint() int64 {
	zigzag := c.uvarint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

// varBytes reads a record's key or value; nil is Kafka's null.
func (c *cursor) varBytes() []byte {
	n := c.varint()
	if n == -1 {
		return nil
	}
	return c.take(n)
}

// compactLength reads the length of a compact array or string (KIP-482).
func (c *cursor) compactLength() int64 {
	n := max(c.uvarint(), 1) - 1
	if n > uint64(len(c.rest)) {
		c.take(-1)
		return 0
	}
	return int64(n)
}

func (c *cursor) compactString() string { return string(c.take(c.compactLength())) }

func (c *cursor) skipTags() {
	for n := c.uvarint(); n > 0 && !c.short; n-- {
		c.uvarint()
		c.take(int64(c.uvarint()))
	}
}
