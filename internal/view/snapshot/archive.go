package snapshot

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
)

// readPacked reads a file that may be compressed with gzip, a tar archive, or both. It goes by the
// content, since standard input has no name.
func (l *loader) readPacked(name string, source io.Reader, how origin) error {
	content := bufio.NewReader(source)
	if hasMagic(content, 0, "\x1f\x8b") {
		unzipped, err := gzip.NewReader(content)
		if err != nil {
			return damaged(err)
		}
		content = bufio.NewReader(unpacking{source: unzipped, budget: &l.budget})
	}
	switch {
	case !hasMagic(content, 257, "ustar\x00") && !hasMagic(content, 257, "ustar  \x00"):
		return l.readText(name, unlessDamaged{content}, how)
	case how == inArchive:
		l.warn(name + " is an archive inside an archive, and was skipped")
		return nil
	}
	return l.readArchive(name, content)
}

func hasMagic(content *bufio.Reader, offset int, magic string) bool {
	head, _ := content.Peek(offset + len(magic))
	return len(head) > offset && bytes.Equal(head[offset:], []byte(magic))
}

// readArchive passes over links and devices. The names in it serve only in messages.
func (l *loader) readArchive(name string, content io.Reader) error {
	archive, size := tar.NewReader(content), l.budget.unpacked
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// gzip's checksum comes after the archive's end.
			_, err := io.Copy(io.Discard, unlessDamaged{content})
			return err
		}
		if err != nil {
			return damaged(err)
		}
		if err := l.budget.countFile(); err != nil {
			return err
		}
		// The header gives the size away, so nothing has to be unpacked to refuse it.
		if header.Size > maxUnpacked-size {
			return errUnpacksTooLarge
		}
		size += header.Size
		if header.Typeflag == tar.TypeReg && !isProse(header.Name) {
			if err := l.readPacked(name+": "+header.Name, archive, inArchive); err != nil {
				return fmt.Errorf("%s: %w", header.Name, err)
			}
		}
	}
}

// unlessDamaged words the errors of a compressed stream, so that they are not taken for those of its text.
type unlessDamaged struct{ source io.Reader }

func (r unlessDamaged) Read(buffer []byte) (int, error) {
	n, err := r.source.Read(buffer)
	if err == nil || errors.Is(err, io.EOF) {
		return n, err
	}
	return n, damaged(err)
}

func damaged(err error) error {
	switch {
	case errors.Is(err, errUnpacksTooLarge):
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the archive ends early; it was cut short")
	}
	return fmt.Errorf("cannot be read: %w", err)
}
