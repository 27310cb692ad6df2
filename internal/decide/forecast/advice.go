package forecast

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodepools"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/internal/terminal"
)

// suggestedSilence is the value that is offered for pins.FailoverAfter.
const suggestedSilence = "60s"

// advise adds what would improve the row. A setting is offered only if playing the loss again with it frees the pod.
func (f *forecaster) advise(row Row) Row {
	if row.needs.Pod != nil {
		return f.adviseOnRoom(row)
	}
	c := row.stuck
	if c == nil || len(c.lasting()) == 0 {
		return row
	}
	helps := func(change func(*cluster.View)) bool {
		again := f.play(c.story.loss, change)
		obstacle, _ := again.obstacle(again.casualties[slices.Index(c.story.casualties, c)])
		return obstacle == ""
	}
	var claims, classes []string
	for _, pod := range f.workloads[row.Workload] {
		if keys := (&casualty{Pod: pod}).lasting(); keys != nil && !slices.Contains(claims, keys[0].Name) {
			claims = append(claims, keys[0].Name)
		}
	}
	for _, key := range c.lasting() {
		if c.story.local(key) {
			if class := f.View.VolumeOf(key).Spec.StorageClassName; f.View.Classes[class] != nil && !slices.Contains(classes, class) {
				classes = append(classes, class)
			}
		}
	}
	failOver := func(view *cluster.View) {
		if key := c.lasting()[0]; view.Claims[key] != nil {
			view.Claims[key] = view.Claims[key].DeepCopy()
			metav1.SetMetaDataAnnotation(&view.Claims[key].ObjectMeta, pins.FailoverAfter, suggestedSilence)
		}
	}
	release := func(view *cluster.View) {
		view.Classes = maps.Clone(view.Classes)
		for _, name := range classes {
			view.Classes[name] = view.Classes[name].DeepCopy()
			metav1.SetMetaDataAnnotation(&view.Classes[name].ObjectMeta, pins.OnNodeLoss, pins.Release)
		}
	}
	switch {
	case !f.acts() && helps(func(*cluster.View) {}):
		row.Message += " With Unmoor acting, nobody would have to step in."
	case slices.ContainsFunc(slices.Concat(claims, classes), terminal.LooksLikeFlag):
	case c.stays && classes == nil && helps(failOver):
		row.Message += " With " + pins.FailoverAfter + ", Unmoor moves it off a node that is only silent, where the old process may run on without its disk."
		row.Command, row.Prevents = annotate("pvc", claims, pins.FailoverAfter+"="+suggestedSilence, "-n", c.Namespace), true
	case c.stays && classes == nil && row.Command != "":
		row.Message += " A tool that powers a silent machine off and sets the out-of-service taint, such as medik8s, would spare you that."
	case !c.stays && classes != nil && helps(release):
		row.Message += " Run this only if every workload of that class refills an empty replica."
		row.Command, row.Prevents = annotate("storageclass", classes, pins.OnNodeLoss+"="+pins.Release), true
	}
	return row
}

func annotate(kind string, names []string, more ...string) string {
	return terminal.Command(slices.Concat([]string{"kubectl", "annotate", "--overwrite", kind}, names, more)...)
}

// adviseOnRoom says who might add the node, and how to have it beforehand.
func (f *forecaster) adviseOnRoom(row Row) Row {
	answer := row.needs
	if zone, whole := strings.CutPrefix(row.Loss, "zone/"); whole {
		if answer.Zones = slices.DeleteFunc(slices.Clone(answer.Zones), func(other string) bool { return other == zone }); len(answer.Zones) == 0 && len(row.needs.Zones) > 0 {
			row.Message += " It waits until the zone is back."
			return row
		}
	}
	node := f.View.Nodes[strings.TrimPrefix(row.Loss, "node/")]
	switch {
	case answer.Verdict != plan.Blocked:
		row.Message += " It runs again once the cloud has delivered that node."
		return row
	case node != nil && node.Labels[nodepools.KarpenterLabel] != "":
		row.Message += " Karpenter should add one, if its NodePool allows."
		return row
	case len(f.autoscaler.NodeGroups) > 0:
		row.Message += " Cluster Autoscaler may add one."
	case node != nil && nodepools.PoolLabel(node) != "":
		row.Message += " The node's pool may replace it."
	}
	if row.Command = answer.Fix; row.Command == "" && answer.Reason != plan.ReasonNoFreeVolume {
		advice := f.pools.Grow(answer.Pod, answer.Zones)
		row.Message, row.Command = strings.TrimSpace(row.Message+" "+advice.Message), advice.Command
	}
	row.Prevents = true
	return row
}
