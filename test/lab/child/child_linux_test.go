package child

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// TestMain lets the test binary play a parent that starts a child and prints its process ID.
func TestMain(m *testing.M) {
	log := os.Getenv("CHILD_LOG")
	if log == "" {
		os.Exit(m.Run())
	}
	sleeper, err := Start(log, nil, "/bin/sleep", "120")
	if err != nil {
		panic(err)
	}
	fmt.Println(sleeper.PID())
	<-sleeper.done
}

func TestAChildDiesWithAKilledParent(t *testing.T) {
	dir := t.TempDir()
	parent, err := Start(filepath.Join(dir, "parent"), []string{"CHILD_LOG=" + filepath.Join(dir, "child")}, os.Args[0])
	if err != nil {
		t.Fatal(err)
	}
	defer parent.Kill()
	var pid int
	await(t, "the child starts", func() bool {
		pid, err = strconv.Atoi(strings.TrimSpace(parent.Log()))
		return err == nil
	})
	parent.Kill()
	await(t, "the child ends", func() bool {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		return err != nil || strings.Contains(string(status), "zombie")
	})
}

func TestPortsAreNotSharedUntilReleased(t *testing.T) {
	var first, second Ports
	defer second.Release()
	ports, err := first.Take(1)
	if err != nil {
		t.Fatal(err)
	}
	if second.reserve(ports[0]) {
		t.Errorf("port %d was given out twice", ports[0])
	}
	first.Release()
	if !second.reserve(ports[0]) {
		t.Errorf("port %d stays taken", ports[0])
	}
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
