package clouds

import (
	"fmt"
	"slices"
	"strings"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/terminal"
)

// RaiseMaximum returns the command that sets a pool's maximum size, or "" if none is known.
func RaiseMaximum(name string, pool *api.ScalingPoolStatus, size int32) string {
	if command := Of(pool.Provider).raiseMaximum; command != nil {
		return command(name, pool, size)
	}
	return ""
}

func raiseGroupMaximum(name string, _ *api.ScalingPoolStatus, size int32) string {
	return terminal.Command(slices.Concat([]string{"aws", "autoscaling", "update-auto-scaling-group"},
		terminal.Option("--auto-scaling-group-name", name), terminal.Option("--max-size", fmt.Sprint(size)))...)
}

// raiseScaleSetMaximum needs a member, whose provider ID is the only record of the scale set's resource group.
func raiseScaleSetMaximum(_ string, pool *api.ScalingPoolStatus, size int32) string {
	for _, instance := range pool.Instances {
		if id, _, ok := strings.Cut(strings.TrimPrefix(instance.ProviderID, Azure+"://"), "/virtualMachines/"); ok && strings.HasPrefix(id, "/") && strings.Contains(id, "/virtualMachineScaleSets/") {
			return terminal.Command("az", "vmss", "update", "--ids", id, "--set", fmt.Sprint("tags.max=", size))
		}
	}
	return ""
}
