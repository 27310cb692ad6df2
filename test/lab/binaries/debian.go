package binaries

import (
	"context"
	_ "embed"
)

//go:embed unpack.sh
var unpackScript string

// unpacked is the system's build of some programs. It is not installed, so it needs no root and adds no service.
func unpacked(dir, packages string, programs ...string) source {
	return source{dir, "Unpacking " + dir + " from the system's packages (under a minute)", func(ctx context.Context, prefix string) error {
		return run(ctx, "", []string{"SCRIPT=" + unpackScript}, "sh", append([]string{"-c", `eval "$SCRIPT"`, "unpack.sh", prefix, packages}, programs...)...)
	}}
}
