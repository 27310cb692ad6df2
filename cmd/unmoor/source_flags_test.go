package main

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestArgumentsAfterFilenameAreFilesOrThePod(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"pods.txt", "web", "kube-system"} {
		if err := os.WriteFile(name, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for args, want := range map[string]string{
		"pods.txt":             "[first pods.txt] [] <nil>",
		"pods.txt apps/db-0":   "[first pods.txt] [apps/db-0] <nil>",
		"pods.txt kube-system": "[first pods.txt kube-system] [] <nil>",
		"mistyped.yaml":        "[first mistyped.yaml] [] <nil>",
		"web":                  "[first] [web] <nil>",
		"./web":                "[first ./web] [] <nil>",
		"etcd-n1.internal":     "[first] [etcd-n1.internal] <nil>",
		"db-0 db-1":            "[first] [] db-0, db-1: want one pod at most",
	} {
		flags := &sourceFlags{files: []string{"first"}}
		pod, err := flags.takeFiles(strings.Fields(args))
		if got := fmt.Sprint(flags.files, pod, err); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", args, got, want)
		}
	}
}
