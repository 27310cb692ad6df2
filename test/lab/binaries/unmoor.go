package binaries

import (
	"context"
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
)

// LatestRelease is the commit of the release that most users upgrade from.
const LatestRelease = "e1541233e09b29ea3a8df6fce0cc7a9f7dde7229"

// Unmoor returns the product's binary: $UNMOOR_BIN, or else one built now, with the race detector if the caller has it.
func Unmoor() (string, error) { return unmoor() }

var unmoor = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("UNMOOR_BIN"); path != "" {
		if _, err := exec.LookPath(path); err != nil {
			return "", fmt.Errorf("UNMOOR_BIN: %w", err)
		}
		return filepath.Abs(path)
	}
	root, err := Root()
	if err != nil {
		return "", err
	}
	// A fixed path lets Go skip the link when nothing has changed.
	dir := filepath.Join(root, "bin")
	held, err := lock(dir)
	if err != nil {
		return "", err
	}
	defer func() { _ = held.Close() }()
	path, args := filepath.Join(dir, "unmoor"), []string{"build"}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, raceSetting) {
		path, args = path+"-race", append(args, "-race")
	}
	return path, run(context.Background(), root, nil, "go", append(args, "-o", path, "./cmd/unmoor")...)
})

var raceSetting = debug.BuildSetting{Key: "-race", Value: "true"}

// HasRaceDetector reports whether a program was built with -race.
func HasRaceDetector(program string) bool {
	info, err := buildinfo.ReadFile(program)
	return err == nil && slices.Contains(info.Settings, raceSetting)
}
