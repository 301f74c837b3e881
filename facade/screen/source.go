package screen

import "fmt"

// Source is where a node is written. Every use of a shape compiles its nodes
// again, and the copies share one Source, so the pointer stands for them all.
type Source struct {
	File string
	Line int
	Name string
}

func (s Source) String() string { return fmt.Sprintf("%s:%d", s.File, s.Line) }
