//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/uuid"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	readOnly   = unix.MS_BIND | unix.MS_REMOUNT | unix.MS_RDONLY
)

type mount struct {
	source, target, kind string
	flags                uintptr
	options              string
}

func mountEach(mounts ...mount) error {
	for _, m := range mounts {
		if _, err := os.Stat(m.target); err != nil {
			if err := os.MkdirAll(m.target, 0o755); err != nil {
				return err
			}
		}
		if err := unix.Mount(m.source, m.target, m.kind, m.flags, m.options); err != nil {
			return fmt.Errorf("mount %s: %w", m.target, err)
		}
	}
	return nil
}

// mountAll leaves the node the host's programs, read-only, and a /var that outlasts a restart.
func mountAll() error {
	var host unix.Statfs_t
	if err := unix.Statfs(cgroupRoot, &host); err != nil {
		return err
	}
	err := mountEach(
		mount{target: "/", flags: unix.MS_REC | unix.MS_PRIVATE},
		mount{source: "proc", target: "/proc", kind: "proc"},
		mount{source: "sysfs", target: "/sys", kind: "sysfs", flags: unix.MS_RDONLY},
		mount{source: "tmpfs", target: "/run", kind: "tmpfs"},
		mount{source: os.Getenv("VAR"), target: "/var", flags: unix.MS_BIND},
		mount{source: os.Getenv("LOGS"), target: "/var/log", flags: unix.MS_BIND},
	)
	if err != nil {
		return err
	}
	if err := os.Symlink("/run", "/var/run"); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	mountCgroups := mountCgroupsV1
	if host.Type == unix.CGROUP2_SUPER_MAGIC {
		mountCgroups = mountCgroupsV2
	}
	if err := errors.Join(mountCgroups(), shieldKernel()); err != nil {
		return err
	}
	return mountEach(mount{target: "/", flags: readOnly}, mount{target: "/", flags: unix.MS_REC | unix.MS_SHARED})
}

func mountCgroupsV1() error {
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return err
	}
	mounts := []mount{{source: "tmpfs", target: cgroupRoot, kind: "tmpfs"}}
	for line := range strings.Lines(string(own)) {
		if controllers := strings.Split(line, ":")[1]; controllers != "" {
			target := filepath.Join(cgroupRoot, strings.TrimPrefix(controllers, "name="))
			mounts = append(mounts, mount{source: "cgroup", target: target, kind: "cgroup", options: controllers})
		}
	}
	return mountEach(mounts...)
}

// mountCgroupsV2 moves this process down, since a cgroup with processes cannot hand on its controllers.
func mountCgroupsV2() error {
	if err := mountEach(mount{source: "cgroup2", target: cgroupRoot, kind: "cgroup2"}); err != nil {
		return err
	}
	return writeFile(cgroupRoot+"/init/cgroup.procs", "1")
}

// shieldKernel lets the node set only its own network's sysctls. It shows the kubelet the values that it insists on.
func shieldKernel() error {
	mounts := []mount{
		{source: "/proc/sys/net", target: "/proc/sys/net", flags: unix.MS_BIND},
		{source: "/proc/sys", target: "/proc/sys", flags: unix.MS_BIND | unix.MS_REC},
		{target: "/proc/sys", flags: readOnly},
	}
	for path, value := range map[string]string{
		"/proc/sys/vm/overcommit_memory": "1", "/proc/sys/vm/panic_on_oom": "0",
		"/proc/sys/kernel/panic": "10", "/proc/sys/kernel/panic_on_oops": "1",
		"/proc/sys/kernel/keys/root_maxkeys": "1000000", "/proc/sys/kernel/keys/root_maxbytes": "25000000",
		"/proc/sys/kernel/random/boot_id": string(uuid.NewUUID()), "/etc/machine-id": os.Getenv("MACHINE_ID"),
	} {
		if _, err := os.Stat(path); err != nil {
			continue
		}
		if err := writeFile("/run/shown"+path, value+"\n"); err != nil {
			return err
		}
		mounts = append(mounts, mount{source: "/run/shown" + path, target: path, flags: unix.MS_BIND})
	}
	return mountEach(mounts...)
}
