//go:build linux

package nodes

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"unmoor.io/unmoor/test/lab"
)

const cgroupRoot = "/sys/fs/cgroup"

// cgroup is a path of the same name in every hierarchy.
type cgroup string

// dirs are below the program's own cgroups, so that its limits hold for the nodes too. Version 2 gives no controllers
// to the children of a cgroup with processes, so there they are below the root.
func (c cgroup) dirs() ([]string, error) {
	if c == "" {
		return nil, errors.New("the cgroup has no name")
	}
	if _, err := os.Stat(cgroupRoot + "/cgroup.controllers"); err == nil {
		return []string{filepath.Join(cgroupRoot, string(c))}, nil
	}
	own, err := os.ReadFile("/proc/self/cgroup")
	var dirs []string
	for line := range strings.Lines(string(own)) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); fields[1] != "" {
			dirs = append(dirs, filepath.Join(cgroupRoot, strings.TrimPrefix(fields[1], "name="), fields[2], string(c)))
		}
	}
	return dirs, err
}

// add moves a process to the cgroup, which it makes, along with its parent.
func (c cgroup) add(pid int) error {
	dirs, err := c.dirs()
	for _, dir := range dirs {
		parent := filepath.Dir(dir)
		if err := errors.Join(makeCgroup(parent), handOnControllers(parent), weigh(parent), makeCgroup(dir)); err != nil {
			return err
		}
		if err := os.WriteFile(dir+"/cgroup.procs", fmt.Append(nil, pid), 0); err != nil {
			return err
		}
	}
	return err
}

// makeCgroup copies the parent's CPUs and memory nodes, without which a version 1 cpuset takes no process.
func makeCgroup(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, name := range []string{"/cpuset.cpus", "/cpuset.mems"} {
		if value, err := os.ReadFile(filepath.Dir(dir) + name); err == nil {
			if err := os.WriteFile(dir+name, value, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

// weigh gives the nodes the CPU share of sixteen threads. By default all of them together would count as one.
func weigh(dir string) error {
	for name, value := range map[string]string{"/cpu.shares": "16384", "/cpu.weight": "1600"} {
		if _, err := os.Stat(dir + name); err == nil {
			return os.WriteFile(dir+name, []byte(value), 0)
		}
	}
	return nil
}

// handOnControllers does nothing in version 1.
func handOnControllers(dir string) error {
	controllers, _ := os.ReadFile(dir + "/cgroup.controllers")
	for name := range strings.FieldsSeq(string(controllers)) {
		if err := os.WriteFile(dir+"/cgroup.subtree_control", []byte("+"+name), 0); err != nil {
			return err
		}
	}
	return nil
}

// remove waits for the last processes to go.
func (c cgroup) remove() error {
	dirs, err := c.dirs()
	if err != nil {
		return err
	}
	return lab.Await(context.Background(), time.Minute, func() error {
		var tree []string
		for _, dir := range dirs {
			_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
				if err == nil && entry.IsDir() {
					tree = append(tree, path)
				}
				return nil
			})
		}
		for _, dir := range slices.Backward(tree) {
			if err := os.Remove(dir); err != nil {
				return err
			}
		}
		return nil
	})
}
