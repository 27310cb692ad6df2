//go:build linux

// Package disks is the storage system of the real nodes: a directory that every node sees, with a directory for each disk.
//
// A disk holds one file. An attachment is a second directory with a hard link to that file, and a detach removes it. So
// a detach cuts off a node that mounted the attachment, and does nothing to one that mounted the disk itself.
package disks

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// File is the name of the file on each disk.
const File = "values"

// Array is the directory of the disks.
type Array string

// Share returns the directory of a disk's data, and makes the disk if it is new.
func (a Array) Share(disk string) (string, error) {
	dir := filepath.Join(string(a), disk, "data")
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return "", err
	}
	file, err := os.OpenFile(filepath.Join(dir, File), os.O_CREATE, 0o600)
	if err != nil {
		return "", err
	}
	return dir, file.Close()
}

// Attachment is the directory that exists while the disk is attached to the node.
func (a Array) Attachment(disk, node string) string {
	return filepath.Join(string(a), disk, "on-"+node)
}

// Attach may be repeated.
func (a Array) Attach(disk, node string) error {
	share, err := a.Share(disk)
	if err != nil {
		return err
	}
	attachment := a.Attachment(disk, node)
	if err := os.MkdirAll(attachment, 0o750); err != nil {
		return err
	}
	if err := os.Link(filepath.Join(share, File), filepath.Join(attachment, File)); !errors.Is(err, os.ErrExist) {
		return err
	}
	return nil
}

// Detach returns once the writes that were under way have ended, as a platform's does.
func (a Array) Detach(disk, node string) error {
	share, err := a.Share(disk)
	if err != nil {
		return err
	}
	if err := os.RemoveAll(a.Attachment(disk, node)); err != nil {
		return err
	}
	file, err := os.Open(filepath.Join(share, File))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	// The kernel grants a write lease only on a file that nobody else has open.
	for range 100 {
		if _, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_WRLCK); !errors.Is(err, unix.EAGAIN) {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
	return fmt.Errorf("disk %s is still open: %w", disk, err)
}
