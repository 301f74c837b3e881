package mapping

import "strings"

// Part is where in a record a path starts.
type Part int

// The parts of a record.
const (
	Value Part = iota
	Key
	Header
)

// The rows in Debezium's record of a change.
const (
	Before = "before"
	After  = "after"
)

// HeartbeatPrefix starts the name of Debezium's heartbeat topic.
const HeartbeatPrefix = "__debezium-heartbeat."

// Path is one place in a record.
type Path struct {
	// Text is the path as it is written.
	Text string
	Part Part
	// Within is a gjson path in that part, "" for all of it, or a header's name.
	Within string
	// Row is Before or After if the path leads into that row, and InRow is the rest of it.
	Row, InRow string
}

func parsePath(text string) Path {
	switch root, rest, _ := strings.Cut(text, "."); root {
	case "$key":
		return Path{Text: text, Part: Key, Within: rest}
	case "$headers":
		return Path{Text: text, Part: Header, Within: rest}
	}
	p := Path{Text: text, Within: text}
	if row, rest, ok := strings.Cut(strings.TrimPrefix(text, "payload."), "."); ok && (row == Before || row == After) {
		p.Row, p.InRow = row, rest
	}
	return p
}

func (p Path) String() string { return p.Text }
