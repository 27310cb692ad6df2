package clouds

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/terminal"
)

// RaiseMaximum returns the command that sets a pool's maximum size, or "" if none is known.
func RaiseMaximum(name string, pool *api.ScalingPoolStatus, size int32) string {
	switch pool.Provider {
	case AWS:
		return terminal.Command(slices.Concat([]string{"aws", "autoscaling", "update-auto-scaling-group"},
			terminal.Option("--auto-scaling-group-name", name), terminal.Option("--max-size", fmt.Sprint(size)))...) + AWSRegion(pool.Zones...)
	case Azure:
		return raiseScaleSetMaximum(pool, size)
	}
	return ""
}

// raiseScaleSetMaximum needs a member, whose provider ID is the only record of the scale set's resource group.
func raiseScaleSetMaximum(pool *api.ScalingPoolStatus, size int32) string {
	for _, instance := range pool.Instances {
		if id, _, ok := strings.Cut(strings.TrimPrefix(instance.ProviderID, Azure+"://"), "/virtualMachines/"); ok && strings.HasPrefix(id, "/") && strings.Contains(id, "/virtualMachineScaleSets/") {
			return terminal.Command("az", "vmss", "update", "--ids", id, "--set", fmt.Sprint("tags.max=", size))
		}
	}
	return ""
}

var regionOfZone = regexp.MustCompile(`^[a-z]+(-[a-z]+)+-\d+`)

// AWSRegion gives " --region NAME" for the first zone or region that tells one, or nothing. The CLI's default may be another.
func AWSRegion(places ...string) string {
	for _, place := range places {
		if region := regionOfZone.FindString(place); region != "" {
			return " " + terminal.Command("--region", region)
		}
	}
	return ""
}

// TemplateTag returns the tag by which an empty pool tells of a "label", "resources" or "storage" of its nodes, or "".
func TemplateTag(provider, kind, name string) string {
	switch provider {
	case AWS:
		return "k8s.io/cluster-autoscaler/node-template/" + kind + "/" + name
	case Azure:
		return "k8s.io_cluster-autoscaler_node-template_" + kind + "_" + strings.NewReplacer("/", "_", "_", "~2").Replace(name)
	}
	return ""
}
