package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"unmoor.io/unmoor/internal/view/snapshot"
)

// sourceFlags say where a command that changes nothing reads the cluster, and in which format it answers.
type sourceFlags struct {
	files   []string
	output  string
	kubectl kubectlFlags
}

func (f *sourceFlags) addFlags(set *pflag.FlagSet) {
	set.StringArrayVarP(&f.files, "filename", "f", nil, "Read these files, directories or support bundles (.tar.gz, .zip), not the cluster; - is standard input")
	set.StringVarP(&f.output, "output", "o", "text", "Format: text or json")
	f.kubectl.addFlags(set)
}

func (f *sourceFlags) validate() error {
	return check(f.output == "text" || f.output == "json", "output", f.output, "text or json")
}

// read prints what is missing from the snapshot.
func (f *sourceFlags) read(command *cobra.Command) (state *snapshot.Snapshot, err error) {
	if len(f.files) > 0 {
		state, err = snapshot.ReadFiles(f.files, command.InOrStdin())
	} else {
		state, err = f.kubectl.capture(command.Context())
	}
	if err == nil {
		printWarnings(command.ErrOrStderr(), state.Warnings)
	}
	return state, err
}

func (f *sourceFlags) write(command *cobra.Command, asText, asJSON func(io.Writer) error) error {
	if f.output == "json" {
		return asJSON(command.OutOrStdout())
	}
	return asText(command.OutOrStdout())
}

// takeFiles adds to -f the arguments that name files, as those of `-f dump/*` do, and returns the pod, if one is left.
func (f *sourceFlags) takeFiles(args []string) (pod []string, err error) {
	for _, arg := range args {
		// A single plain word is a pod, even if the working directory has something of that name.
		plainWord := len(args) == 1 && filepath.Base(arg) == arg && filepath.Ext(arg) == ""
		if len(f.files) > 0 && !plainWord && namesFile(arg) {
			f.files = append(f.files, arg)
		} else {
			pod = append(pod, arg)
		}
	}
	if len(pod) > 1 {
		return nil, fmt.Errorf("%s: want one pod at most, and files that exist after -f", strings.Join(pod, ", "))
	}
	return pod, nil
}

// namesFile goes by the extension too, so that a mistyped file is not looked for as a pod.
func namesFile(arg string) bool {
	_, err := os.Stat(arg)
	return err == nil || slices.Contains([]string{".yaml", ".yml", ".json", ".gz", ".tgz", ".tar"}, filepath.Ext(arg))
}
