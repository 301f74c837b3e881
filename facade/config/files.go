package config

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Bounds on all the files of a config together.
const (
	maxFiles       = 1000
	maxTotalSize   = 16 << 20
	maxTotalValues = 2_000_000
)

// includable are the sections that an included file adds to.
var includable = []string{"upstreams", "shapes", "endpoints"}

// files numbers the lines of a config's files as if they were one, the main file
// first, as go/token does. So one int says where anything was written.
type files []file

type file struct {
	name string
	// before counts the lines of the files before it.
	before int
}

// locate returns the file that holds a line, and the line's number there.
func (f files) locate(line int) (name string, own int) {
	i, _ := slices.BinarySearchFunc(f, line, func(f file, line int) int { return f.before - line })
	in := f[max(i-1, 0)]
	return in.name, line - in.before
}

// place spells a line as file:line.
func (f files) place(line int) string {
	name, own := f.locate(line)
	return fmt.Sprintf("%s:%d", name, own)
}

// folder returns where the relative paths on a line start.
func (f files) folder(line int) string {
	name, _ := f.locate(line)
	return filepath.Dir(name)
}

// reader turns a config's files into one tree.
type reader struct {
	*problems
	env func(string) (string, bool)
	// opened lets a file be named twice, or by a glob in itself, and be read once.
	opened []os.FileInfo
	// defined holds the line of each name, by section.
	defined             map[[2]string]int
	lines, size, values int
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxFileSize+1))
}

// parse returns the tree of one file, or nil if it has a problem.
func (r *reader) parse(name string, source []byte) *tree {
	before, known := r.lines, len(r.found)
	r.files = append(r.files, file{name, before})
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), source) // bad bytes become U+FFFD
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(decoded))
	// The parser may blame the line after the last.
	r.lines, r.size = r.lines+strings.Count(text, "\n")+2, r.size+len(source)
	if len(source) > maxFileSize {
		r.add(before+1, "the file is larger than 1 MiB; split it with include")
		return nil
	}
	if at := strings.IndexAny(text, "\ufffd\x00"); at >= 0 {
		r.add(before+1+strings.Count(text[:at], "\n"), "this line is not UTF-8; save the file as UTF-8")
		return nil
	}
	builder := &treeBuilder{problems: r.problems, before: before, env: r.env, anchors: map[string]*tree{}}
	root := builder.parse(text)
	switch r.values += builder.values; {
	case len(r.found) > known || root == nil:
		return nil
	case root.kind == null && before == 0:
		r.add(1, "the file is empty; a façade needs upstreams and endpoints")
		return nil
	case root.kind == null:
		// It may be half saved, and a reload must not drop a team's endpoints for that.
		r.add(before+1, "the file is empty; give it upstreams, shapes or endpoints, or remove it")
		return nil
	}
	root.key = "the file"
	// A key such as x-defaults holds anchors, as in a Compose file.
	root.children = slices.DeleteFunc(root.children, func(t *tree) bool { return strings.HasPrefix(t.key, "x-") })
	return root
}

// read returns the main file's tree with all that it includes, or nil.
func (r *reader) read(name string, source []byte) *tree {
	root := r.parse(name, source)
	if root == nil || root.child("include") == nil {
		return root
	}
	if info, err := os.Stat(name); err == nil {
		r.opened = append(r.opened, info)
	}
	r.defined = map[[2]string]int{}
	for _, key := range includable {
		if section := root.child(key); section != nil {
			r.define(section)
		}
	}
	r.include(root, root.child("include"))
	return root
}

// define notes the names in a section, and reports those that another file has.
func (r *reader) define(section *tree) {
	if section.kind != mapping {
		r.add(section.line, "%s takes names with values, not %s; check the indentation below it, or remove it", section.key, section.describe())
		return
	}
	for _, entry := range section.children {
		key := [2]string{section.key, entry.key}
		if first, twice := r.defined[key]; twice {
			r.add(entry.line, "%s is also defined at %s; remove or rename one", entry.key, r.files.place(first))
		} else {
			r.defined[key] = entry.line
		}
	}
}

// include adds to root the files that an include key names.
func (r *reader) include(root, key *tree) {
	var patterns []string
	decodeInto(key, &patterns, r.problems)
	for i, pattern := range patterns {
		line := key.line
		if key.kind == list {
			line = key.children[i].line
		}
		for _, path := range r.match(line, pattern) {
			if len(r.files) >= maxFiles || r.size > maxTotalSize || r.values > maxTotalValues {
				r.add(line, "together the files pass a limit: %d files, 16 MiB or %d values", maxFiles, maxTotalValues)
				return
			}
			if included := r.open(line, path); included != nil {
				r.merge(root, included)
			}
		}
	}
}

var globEscapes = strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]")

// match returns the paths that a pattern names, in alphabetical order.
func (r *reader) match(line int, pattern string) []string {
	folder := r.files.folder(line)
	if filepath.IsAbs(pattern) {
		folder = ""
	}
	if !strings.ContainsAny(pattern, "*?[") {
		return []string{filepath.Join(folder, pattern)}
	}
	paths, err := filepath.Glob(filepath.Join(globEscapes.Replace(folder), pattern))
	if err != nil || strings.Contains(pattern, "**") {
		r.add(line, "%q is not a glob; use *, ? and [a-z], with one * for each level of folders", pattern)
		return nil
	}
	// As in a shell, a wildcard passes over hidden names: editors' lock files, and a ConfigMap's ..data.
	wanted := strings.Split(filepath.ToSlash(filepath.Clean(pattern)), "/")
	paths = slices.DeleteFunc(paths, func(path string) bool {
		for _, part := range slices.Backward(wanted) {
			if strings.ContainsAny(part, "*?[") && part[0] != '.' && strings.HasPrefix(filepath.Base(path), ".") {
				return true
			}
			path = filepath.Dir(path)
		}
		return false
	})
	if len(paths) == 0 {
		r.add(line, "no file matches %s; a relative path starts at this file's folder", pattern)
	}
	return paths
}

// open returns the tree of an included file, or nil if it has a problem or has been read.
func (r *reader) open(line int, path string) *tree {
	info, err := os.Stat(path)
	var source []byte
	switch {
	case err != nil:
	case !info.Mode().IsRegular():
		r.add(line, "%s is not a file; for a folder's files, end the path in /*.yaml", path)
		return nil
	case slices.ContainsFunc(r.opened, func(other os.FileInfo) bool { return os.SameFile(info, other) }):
		return nil
	default:
		r.opened = append(r.opened, info)
		source, err = readFile(path)
	}
	if err != nil {
		r.add(line, "include: %v; a relative path starts at this file's folder", err)
		return nil
	}
	return r.parse(path, source)
}

func (r *reader) merge(root, included *tree) {
	const allowed = "an included file has only upstreams, shapes, endpoints and include"
	if included.kind != mapping {
		r.add(included.line, "%s, not %s", allowed, included.describe())
		return
	}
	for _, section := range included.children {
		switch into := root.child(section.key); {
		case section.key == "include":
		case !slices.Contains(includable, section.key):
			r.add(section.line, "%s; move %s below one of them, or to %s", allowed, section.key, r.files[0].name)
		case into == nil:
			r.define(section)
			root.children = append(root.children, section)
		default:
			r.define(section)
			into.children = append(into.children, section.children...)
		}
	}
	if key := included.child("include"); key != nil {
		r.include(root, key)
	}
}

// Files returns the names of the files that were read, the main one first.
func (c *Config) Files() []string {
	names := make([]string, len(c.files))
	for i, f := range c.files {
		names[i] = f.name
	}
	return names
}

// SharedFile returns a file that both configs include although their main files differ, or "".
func (c *Config) SharedFile(other *Config) string {
	absolute := func(f file) string {
		path, _ := filepath.Abs(f.name) // it has just been opened
		return path
	}
	theirs := map[string]bool{}
	for _, f := range other.files {
		theirs[absolute(f)] = true
	}
	for _, f := range c.files[1:] {
		if theirs[absolute(f)] && !theirs[absolute(c.files[0])] {
			return f.name
		}
	}
	return ""
}
