//go:build linux

// Command agent is all of the lab that runs on a real node: its first process, each pod's sandbox, and the workload.
// Its settings are in the environment.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	log.SetFlags(log.Ltime | log.Lmicroseconds)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := run(ctx, os.Args[len(os.Args)-1])
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, role string) error {
	switch role {
	case "boot":
		return boot(ctx)
	case "write":
		return write(ctx)
	case "pause":
		<-ctx.Done()
		return nil
	}
	return fmt.Errorf("no role %q: want boot, write or pause", role)
}
