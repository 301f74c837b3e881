package subscriber

import (
	"bytes"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/internal/mapping"
)

// operation returns Debezium's "op": c, r, u, d, or t for a truncation.
func (r *record) operation() string {
	if r.Value == nil {
		return ""
	}
	return r.decodedValue().get("op").Str
}

// changedRow reports whether the record is Debezium's account of one row.
func (r *record) changedRow() bool {
	op := r.operation()
	return len(op) == 1 && strings.Contains("crud", op)
}

// heartbeat reports whether the record only says that its producer is running.
func (r *record) heartbeat() bool {
	if strings.HasPrefix(r.Topic, mapping.HeartbeatPrefix) {
		return true
	}
	members := r.decodedValue().content.Map()
	return len(members) == 1 && members["ts_ms"].Exists()
}

// lacksOldValue reports whether found, at a path into "before", cannot be trusted.
//
// By default PostgreSQL logs only the key of the old row. An update then has no
// "before", and a delete has one in which the other columns are null, zero or
// their default. So a row may have left a parent that the record does not name.
func (r *record) lacksOldValue(path mapping.Path, found gjson.Result) bool {
	op := r.operation()
	if op != "u" && op != "d" {
		return false
	}
	// A key never changes in place: Debezium sends a delete and a create.
	column, _, _ := strings.Cut(path.InRow, ".")
	key := r.decodedKey()
	if column == "_id" || key.get(column).Exists() || column == "id" && len(r.Key) > 0 && !isContainer(key.content) {
		return false
	}
	if number, ok := scaledDecimal(found); ok {
		return isBlank(number)
	}
	if fallback := r.decodedValue().schemaAt(path.Within).Get("default"); op == "d" && fallback.Exists() {
		if number, ok := decimal(fallback.Str, 0); fallback.Raw == found.Raw || ok && number == found.Raw {
			return true
		}
	}
	return isBlank(found.String())
}

// isBlank knows the null, zero and empty values, and the UUID of zeros.
func isBlank(text string) bool {
	return strings.Trim(text, "0.-[]{}") == "" || text == "false" || text == "AA=="
}

// followsDelete notes the record, and reports whether it is the tombstone that
// Debezium sends after each delete, which says nothing new.
func (t *topic) followsDelete(r *record) bool {
	deleted := r.operation() == "d"
	t.mu.Lock()
	defer t.mu.Unlock()
	last, ok := t.lastDeleted[r.Partition]
	if delete(t.lastDeleted, r.Partition); deleted {
		t.lastDeleted[r.Partition] = bytes.Clone(r.Key)
	}
	return ok && r.tombstone() && bytes.Equal(last, r.Key)
}
