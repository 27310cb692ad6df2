package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	commandLine = regexp.MustCompile(`(?m)^  (\w+)  `)
	flagSection = regexp.MustCompile(`(?m)^(.*[Ff]lags.*):\n((?:  .*\n)+)`)
	wrapped     = regexp.MustCompile(`\n {8,}`)
	flagLine    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--\S+)(?: \S+)?  +(.*?)(?: \(default "?(.*?)"?\))?$`)
)

// flags reads --help, since nothing can import a main package. A section that commands share is shown once.
func flags() string {
	dir := must(os.MkdirTemp("", "reference"))
	defer func() { _ = os.RemoveAll(dir) }()
	binary := filepath.Join(dir, "unmoor")
	build := exec.Command("go", "build", "-o", binary, "./cmd/unmoor")
	build.Stderr = os.Stderr
	must(build.Output())

	run, others := "", header("Command", "Flag", "Default", "Meaning")
	for _, command := range commandLine.FindAllStringSubmatch(string(must(exec.Command(binary, "--help").Output())), -1) {
		name := command[1]
		help := string(must(exec.Command(binary, name, "--help").Output()))
		for _, section := range flagSection.FindAllStringSubmatch(help, -1) {
			title := section[1]
			if name != "run" && title != "Flags" {
				continue
			}
			if name == "run" {
				run += fmt.Sprintf("\n### `run`: %s\n\n%s", strings.ToLower(title), header("Flag", "Default", "Meaning"))
			}
			for _, flag := range flagLine.FindAllStringSubmatch(wrapped.ReplaceAllString(section[2], " "), -1) {
				names := quoted(strings.Fields(flag[2] + " " + flag[1])...)
				if name == "run" {
					run += row(names, quoted(flag[4]), prose(flag[3]))
				} else {
					others += row(quoted(name), names, quoted(flag[4]), prose(flag[3]))
				}
			}
		}
	}
	return others + run
}
