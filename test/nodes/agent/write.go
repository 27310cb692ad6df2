//go:build linux

package main

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"unmoor.io/unmoor/test/nodes/disks"
	"unmoor.io/unmoor/test/nodes/ledger"
)

const (
	valuesPath = "/data/" + disks.File
	// clientPort is where a node stands in for a writer's clients, so that they are cut off along with it.
	clientPort = ":7000"
)

// write is the workload. Like a database, it reads its disk once, and from then on takes itself for the only writer.
func write(ctx context.Context) error {
	next, err := recoverDisk()
	if err != nil {
		return err
	}
	client, err := net.Dial("udp", os.Getenv("NODE_IP")+clientPort)
	if err != nil {
		return err
	}
	for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		line := ledger.Entry{Value: next, Node: os.Getenv("NODE_NAME"), Nanos: time.Now().UnixNano()}.Line()
		if err := appendTo(valuesPath, 0, line); err != nil {
			log.Print(err)
			continue
		}
		next++
		if _, err := io.WriteString(client, os.Getenv("WRITER")+" "+line); err != nil {
			return err
		}
	}
	return nil
}

// recoverDisk returns the next value.
func recoverDisk() (int, error) {
	if err := appendTo(valuesPath, os.O_CREATE, ""); err != nil {
		return 0, err
	}
	text, err := os.ReadFile(valuesPath)
	if err != nil {
		return 0, err
	}
	stored, err := ledger.Parse(string(text))
	if len(stored) == 0 {
		return 1, err
	}
	return stored[len(stored)-1].Value + 1, nil
}

// appendTo opens the file each time, since that is where a detach takes effect.
func appendTo(path string, flags int, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|flags, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Sync(), file.Close())
}

// recordAcknowledgements keeps what this node's writers report in dir, with a file for each.
func recordAcknowledgements(dir string) error {
	listener, err := net.ListenPacket("udp", clientPort)
	if err != nil {
		return err
	}
	for buffer := make([]byte, 1024); ; {
		size, _, err := listener.ReadFrom(buffer)
		if err != nil {
			return err
		}
		writer, line, _ := strings.Cut(string(buffer[:size]), " ")
		if err := appendTo(filepath.Join(dir, writer+".acknowledged"), os.O_CREATE, line); err != nil {
			return err
		}
	}
}
