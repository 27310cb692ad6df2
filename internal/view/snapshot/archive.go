package snapshot

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// readPacked reads a file that may be compressed with gzip, an archive, or both. It goes by the
// content, since standard input has no name.
func (l *loader) readPacked(name string, source io.Reader, how origin) error {
	content := bufio.NewReader(source)
	if hasMagic(content, 0, "\x1f\x8b") {
		unzipped, err := gzip.NewReader(content)
		if err != nil {
			return damaged(err)
		}
		source = unpacking{unzipped, &l.budget}
		content = bufio.NewReader(source)
	}
	isZip := hasMagic(content, 0, "PK\x03\x04")
	if !isZip && !hasMagic(content, 257, "ustar\x00") && !hasMagic(content, 257, "ustar  \x00") {
		return l.readText(name, content, how)
	}
	var err error
	before := len(l.snapshot.versions)
	switch inner := max(how+1, inArchive); {
	case inner >= inArchive+maxArchiveDepth:
		err = fmt.Errorf("archives are nested more than %d deep", maxArchiveDepth)
	case isZip:
		err = l.readZip(name, source, content, inner)
	default:
		err = l.readTar(name, content, inner)
	}
	// An archive inside another can be anything, such as a Helm chart.
	if err != nil && how >= inArchive && len(l.snapshot.versions) == before {
		l.warnOfSkipped(name, err)
		return nil
	}
	return err
}

func hasMagic(content *bufio.Reader, offset int, magic string) bool {
	head, _ := content.Peek(offset + len(magic))
	return len(head) > offset && string(head[offset:]) == magic
}

func (l *loader) readTar(name string, content io.Reader, how origin) error {
	for archive := tar.NewReader(content); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// gzip's checksum comes after the archive's end.
			_, err := io.Copy(io.Discard, content)
			return err
		}
		if err != nil {
			return damaged(err)
		}
		open := func() (io.ReadCloser, error) { return io.NopCloser(archive), nil }
		if err := l.readEntry(name, header.Name, header.FileInfo(), open, how); err != nil {
			return err
		}
	}
}

// readZip holds the archive in memory unless it is a file, because its index is at its end.
func (l *loader) readZip(name string, source, content io.Reader, how origin) error {
	var whole io.ReaderAt
	var size int64
	if file, isFile := source.(*os.File); isFile {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			whole, size = file, info.Size()
		}
	}
	if whole == nil {
		held, err := io.ReadAll(unpacking{content, &l.budget})
		if err != nil {
			return err
		}
		whole, size = bytes.NewReader(held), int64(len(held))
	}
	archive, err := zip.NewReader(whole, size)
	if err != nil {
		return fmt.Errorf("the archive was cut short or is damaged: %w", err)
	}
	for _, entry := range archive.File {
		if entry.Flags&1 != 0 {
			return errors.New("the archive has a password; unpack it yourself and pass its directory")
		}
		if err := l.readEntry(name, entry.Name, entry.FileInfo(), entry.Open, how); err != nil {
			return err
		}
	}
	return nil
}

// readEntry passes over links and devices. Its name is never a path on this machine.
func (l *loader) readEntry(archive, name string, info fs.FileInfo, open func() (io.ReadCloser, error), how origin) error {
	if err := cmp.Or(l.budget.countFile(), l.budget.countEntry(info.Size())); err != nil || !info.Mode().IsRegular() || isAside(name) {
		return err
	}
	content, err := open()
	if err == nil {
		err = l.readPacked(archive+": "+name, unpacking{source: content}, how)
	}
	if err == nil {
		// A file that looked like no manifest may be a damaged one. Its checksum tells.
		_, err = io.Copy(io.Discard, unpacking{source: content})
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// unpacking words the errors of a packed stream, so that they are not taken for those of its text, and charges any budget.
type unpacking struct {
	source io.Reader
	budget *budget
}

func (u unpacking) Read(buffer []byte) (int, error) {
	n, err := u.source.Read(buffer)
	if u.budget != nil {
		if u.budget.unpacked += int64(n); u.budget.unpacked > maxUnpacked {
			return 0, errUnpacksTooLarge
		}
	}
	return n, damaged(err)
}

func damaged(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the archive ends early; it was cut short")
	}
	return err
}
