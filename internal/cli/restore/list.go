package restore

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"text/tabwriter"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/kube/paging"
	"unmoor.io/unmoor/internal/terminal"
)

// List prints the kept volumes, each with its node if that exists.
func List(ctx context.Context, reader client.Reader, out io.Writer) error {
	view, err := paging.View(ctx, reader, cluster.Volumes, cluster.Classes, cluster.Nodes)
	if err != nil {
		return err
	}
	all := append(pins.Kept(view), pins.SetAside(view)...)
	if len(all) == 0 {
		fmt.Fprintln(out, "Unmoor keeps no old volume, so there is nothing to restore.")
		return nil
	}
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "VOLUME\tCLAIM\tSIZE\tNODE")
	for _, kept := range all {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", terminal.Line(kept.Volume), terminal.Line(kept.Claim.String()),
			view.Volumes[kept.Volume].Spec.Capacity.Storage(), cmp.Or(kept.ReturnedNode, view.Volumes[kept.Volume].Annotations[pins.MissingOn], "<gone>"))
	}
	return table.Flush()
}
