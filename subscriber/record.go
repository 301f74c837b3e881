package subscriber

import (
	"errors"

	"github.com/portico-bff/portico/internal/kafka/tail"
	"github.com/portico-bff/portico/subscriber/registry"
)

// record is a Kafka record whose key and value are decoded when first needed.
type record struct {
	tail.Record
	topic      *topic
	key, value *document
}

// tombstone reports whether the record says that its key is gone. A binary
// CloudEvent with no data has no value either.
func (r *record) tombstone() bool { return r.Value == nil && r.Header("ce_specversion") == "" }

func (r *record) decodedValue() document {
	if r.value == nil {
		r.value = new(r.decode(r.Value))
	}
	return *r.value
}

func (r *record) decodedKey() document {
	if r.key == nil {
		r.key = new(r.decodeKey())
	}
	return *r.key
}

func (r *record) decode(raw []byte) document {
	if !registry.Framed(raw) {
		return parseText(raw)
	}
	text, avro, err := r.topic.registry.JSON(raw)
	if err != nil {
		return document{err: err}
	}
	d := parseText(text)
	d.typed = d.typed || avro
	return d
}

func (r *record) decodeKey() document {
	integer := integerIn(r.Key)
	switch {
	case integer == "":
		return r.decode(r.Key)
	case isText(r.Key):
		d := parseText(r.Key)
		if r.topic.integerKeys.Load() { // an integer's bytes can happen to be letters
			d.integer = integer
		}
		return d
	case registry.Framed(r.Key) && (r.Value == nil || registry.Framed(r.Value)):
		// A long of 2^24 or more looks like a schema's id and three bytes of Avro.
		d := r.decode(r.Key)
		if d.integer = integer; !errors.Is(d.err, registry.ErrNoSuchFormat) {
			return d
		}
	}
	r.topic.integerKeys.Store(true)
	return document{integer: integer}
}
