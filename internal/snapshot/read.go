package snapshot

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Stdin is the file name that stands for standard input.
const Stdin = "-"

const (
	mebibyte = 1 << 20
	// maxFile bounds any one file.
	maxFile = 512 * mebibyte
	// maxYAML is lower because parsed YAML takes some twenty times its size in memory.
	maxYAML = 64 * mebibyte
)

var errTooLarge = fmt.Errorf("larger than the limit of %d MiB; `unmoor snapshot -o json` writes a much smaller file than kubectl", maxFile/mebibyte)

// ReadFiles reads one snapshot from YAML or JSON files.
func ReadFiles(paths []string, stdin io.Reader) (*Snapshot, error) {
	snapshot := &Snapshot{}
	for _, path := range paths {
		data, err := load(path, stdin)
		if err == nil {
			err = snapshot.parse(data)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", displayName(path), err)
		}
	}
	view := snapshot.View()
	if len(view.Nodes) == 0 {
		return nil, fmt.Errorf("%s: the snapshot has no nodes, so every node would look gone; add the output of `kubectl get nodes -o yaml`", displayName(paths...))
	}
	snapshot.Warnings = missingKinds(view)
	return snapshot, nil
}

func displayName(paths ...string) string {
	var names []string
	for _, path := range paths {
		if path == Stdin {
			path = "standard input"
		}
		names = append(names, path)
	}
	return strings.Join(names, ", ")
}

func load(path string, stdin io.Reader) ([]byte, error) {
	if path == Stdin {
		return readBounded(stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err == nil && info.Size() > maxFile {
		return nil, errTooLarge
	}
	return readBounded(file)
}

func readBounded(reader io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(reader, maxFile+1))
	if len(data) > maxFile {
		return nil, errTooLarge
	}
	return data, err
}

func (s *Snapshot) parse(data []byte) error {
	text, err := toUTF8(data)
	if err != nil {
		return err
	}
	var jsonErr error
	if start := bytes.TrimSpace(text); bytes.HasPrefix(start, []byte("{")) || bytes.HasPrefix(start, []byte("[")) {
		if jsonErr = checkJSON(text); jsonErr == nil {
			return s.decode(text)
		}
	}
	// What only starts like JSON may be YAML: flow style, or JSON documents between --- lines.
	converted, err := yamlToJSON(text)
	switch {
	case err == nil:
		return s.decode(converted)
	case jsonErr != nil:
		return jsonErr
	default:
		return err
	}
}

// toUTF8 undoes what Windows does to redirected output.
func toUTF8(data []byte) ([]byte, error) {
	fallback := transform.Transformer(transform.Nop)
	// Without a byte-order mark, UTF-16 shows in the zero byte of its first, ASCII, character.
	switch {
	case len(data) >= 2 && data[0] != 0 && data[1] == 0:
		fallback = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	case len(data) >= 2 && data[0] == 0 && data[1] != 0:
		fallback = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(fallback), data)
	if err != nil {
		return nil, fmt.Errorf("not UTF-8 or UTF-16: %w", err)
	}
	// Files that were joined keep their marks at the start of a line.
	return bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n")), nil
}

// errorAt prefixes an error with the line that an offset into text lies on.
func errorAt(text []byte, offset int, err error) error {
	return fmt.Errorf("line %d: %w", 1+bytes.Count(text[:min(offset, len(text))], []byte("\n")), err)
}
