package snapshot

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"unmoor.io/unmoor/internal/cluster"
)

// Stdin is the file name that stands for standard input.
const Stdin = "-"

// headSize is how much of a file decides whether it holds objects, and whether it is JSON.
const headSize = mebibyte

// ReadFiles reads one snapshot from YAML or JSON files, directories and archives. It writes nothing.
func ReadFiles(paths []string, stdin io.Reader) (*Snapshot, error) {
	l, err := load(paths, stdin)
	if err != nil {
		return nil, err
	}
	view := l.snapshot.View()
	switch {
	case len(view.Nodes) == 0 && l.printed != nil:
		return nil, l.printed
	case len(view.Nodes) == 0:
		return nil, fmt.Errorf("%s: the snapshot has no nodes, so every node would look gone; add the output of `kubectl get nodes -o yaml`", displayName(paths...))
	case l.printed != nil && !some(view.Pods.All(), func(*cluster.Pod) bool { return true }):
		// As from Rancher's log collector, which has only the nodes as JSON.
		l.warn(fmt.Sprintf("the snapshot has no pods, so the answer may be wrong; %v", l.printed))
	}
	l.snapshot.Warnings = append(l.snapshot.Warnings, missingKinds(view)...)
	return l.snapshot, nil
}

// ReadObjects is ReadFiles for a caller that decides nothing, and so needs no whole cluster.
func ReadObjects(paths []string, stdin io.Reader) (*Snapshot, error) {
	l, err := load(paths, stdin)
	if err != nil {
		return nil, err
	}
	return l.snapshot, nil
}

func load(paths []string, stdin io.Reader) (*loader, error) {
	l := newLoader()
	for _, path := range paths {
		how := named
		if len(paths) == 1 {
			how = namedAlone
		}
		if err := l.readPath(path, how, stdin); err != nil {
			return nil, fmt.Errorf("%s: %w", displayName(path), err)
		}
	}
	return l, nil
}

func displayName(paths ...string) string {
	names := slices.Clone(paths)
	if at := slices.Index(names, Stdin); at >= 0 {
		names[at] = "standard input"
	}
	return strings.Join(names, ", ")
}

// origin is how a file came to be read, which decides how much is expected of it.
type origin int

const (
	namedAlone origin = iota
	// named is one of several, perhaps by a wildcard.
	named
	inDirectory
	// inArchive grows by one for each further archive around the file.
	inArchive
)

// loader reads the files of one command.
type loader struct {
	snapshot *Snapshot
	budget   budget
	// text is one buffer for all files, of which a bundle has thousands.
	text *bufio.Reader
	// printed is about the first file that kubectl printed for people.
	printed error
}

func newLoader() *loader {
	return &loader{snapshot: &Snapshot{}, text: bufio.NewReaderSize(nil, headSize)}
}

func (l *loader) readPath(path string, how origin, stdin io.Reader) error {
	if path == Stdin {
		return l.readPacked(displayName(path), stdin, how)
	}
	file, err := os.Open(path)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return l.readDirectory(path)
	}
	return l.readPacked(path, file, how)
}

// readDirectory follows links to files, but not to directories, which could form a loop.
func (l *loader) readDirectory(root string) error {
	return fs.WalkDir(os.DirFS(root), ".", func(name string, _ fs.DirEntry, err error) error {
		if err := cmp.Or(err, l.budget.countFile()); err != nil {
			return err
		}
		path := filepath.Join(root, name)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && !isAside(name) {
			if err := l.readPath(path, inDirectory, nil); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		return nil
	})
}

// readText adds a file's objects. A file without any is skipped, but one that has some must be sound:
// what is lost from it could make a node look gone.
func (l *loader) readText(name string, source io.Reader, how origin) error {
	l.text.Reset(newText(source))
	head, _ := l.text.Peek(headSize)
	printed := checkPrinted(head)
	if printed != nil && l.printed == nil {
		l.printed = fmt.Errorf("%s: %w", name, printed)
	}
	if how != namedAlone && (isAside(name) || !mentionsObjects(head)) {
		if how == named && printed != nil {
			l.warnOfSkipped(name, printed)
		} else if how == named {
			l.warn(name + " holds no Kubernetes objects, and was skipped")
		}
		return nil
	}
	d := &decoder{loader: l, nullIsEmpty: inRancherBundle.MatchString(filepath.ToSlash(name))}
	err := d.file(l.text, head)
	switch {
	case d.objects > 0:
		return cmp.Or(err, d.stray)
	case how == namedAlone:
		return cmp.Or(printed, err, d.stray)
	case err != nil && (how == named || manifestName.MatchString(name)):
		return err
	case d.lostKind || d.stray != nil && how == named:
		l.warnOfSkipped(name, d.stray)
	}
	return nil
}

func (l *loader) warn(warning string) { l.snapshot.Warnings = append(l.snapshot.Warnings, warning) }

func (l *loader) warnOfSkipped(name string, cause error) {
	l.warn(fmt.Sprintf("%s was skipped, so the answer may be wrong: %v", name, cause))
}

// file reads text that starts like JSON as YAML if it is not JSON, since it may be YAML's flow style.
func (d *decoder) file(text io.Reader, head []byte) error {
	var notJSON error
	if start := bytes.TrimSpace(head); bytes.HasPrefix(start, []byte("{")) || bytes.HasPrefix(start, []byte("[")) {
		if notJSON = checkJSONStart(head); notJSON == nil {
			return d.readJSON(text)
		}
	}
	err := d.readYAML(text)
	if _, notYAML := errors.AsType[yamlSyntaxError](err); notYAML {
		return cmp.Or(notJSON, err)
	}
	return err
}
