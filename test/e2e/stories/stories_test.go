package stories

import (
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/objects"
)

func TestStories(t *testing.T) {
	t.Parallel()
	for _, cloud := range Clouds {
		t.Run(cloud, func(t *testing.T) {
			t.Parallel()
			ctx := t.Context()
			cluster, err := Start(ctx, cloud)
			lab.Must(t, err)
			t.Cleanup(cluster.Stop)
			lab.Must(t, Each(cluster.Scenes, func(scene *Scene) error { return scene.Stage(ctx) }))
			lab.Must(t, Each(cluster.Scenes, func(scene *Scene) error { return scene.StaysStuck(ctx, 10*time.Second) }))

			unmoor := cluster.Lab.Run(t, cluster.Unmoor())
			for _, scene := range cluster.Scenes {
				t.Run(scene.Name, func(t *testing.T) {
					_, err := scene.Operate(ctx)
					lab.Must(t, err)
					lab.Must(t, scene.AwaitRunning(ctx))
				})
			}
			// A second, needless purchase would come a few passes after the first.
			lab.Consistently(t, 3*time.Second, "every story ended as it should", func() error {
				return Each(cluster.Scenes, func(scene *Scene) error {
					_, err := scene.Outcome(ctx)
					return err
				})
			})
			for _, action := range map[string][]pins.Action{
				"aws":   {pins.StripSelectedNode, pins.RewriteAffinity},
				"azure": {pins.StripSelectedNode, pins.ReleaseClaim},
			}[cloud] {
				awaitCounted(t, unmoor, action)
			}
		})
	}
}

func awaitCounted(t *testing.T, unmoor *lab.Unmoor, action pins.Action) {
	t.Helper()
	lab.Eventually(t, string(action)+" is counted", func() error {
		metrics, err := unmoor.Metrics(t.Context())
		if err == nil && metrics.Sum("unmoor_repairs_total", "action="+string(action), "result=success") == 0 {
			err = fmt.Errorf("the counters are %v", metrics.Select("unmoor_repairs_total"))
		}
		return err
	})
}

func TestClaimsOfNodesThatStillExistAreLeftAlone(t *testing.T) {
	t.Parallel()
	ctx, l := t.Context(), lab.New(t, lab.Options{Install: true, NoScheduler: true})
	namespace := l.NewNamespace(t)
	// Nothing provisions this class, so its claims stay unbound.
	unserved := csi.Class("unserved", csi.ClassEBS)
	unserved.Provisioner = "example.invalid/disk"
	l.Create(t, unserved)

	surviving := []string{"live", "not-ready", "cordoned"}
	volumes := map[string]*corev1.PersistentVolume{}
	for _, node := range append(surviving, "gone") {
		lab.Must(t, l.Kubelets.AddNode(ctx, lab.Machine(node, "us-east-1a")))
		l.Create(t, objects.ClaimOn(namespace, "unbound-"+node, unserved.Name, node), objects.ClaimOn(namespace, "bound-"+node, csi.ClassPinnedNFS, node))
		volumes[node] = l.AwaitBound(t, namespace, "bound-"+node)
	}
	cordon := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`))
	lab.Must(t, errors.Join(l.Kubelets.HaltNode(ctx, "not-ready"), l.Kubelets.RemoveNode(ctx, "gone"),
		l.Client.Patch(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "cordoned"}}, cordon)))

	// The repairs for the node that is gone show that the controller and the webhook have had their chance.
	l.Run(t, lab.UnmoorOptions{Flags: []string{"--node-gone-grace=1s"}})
	lab.Eventually(t, "the controller repairs what the gone node left", func() error {
		claim := objects.Claim(namespace, "unbound-gone", "")
		volume, err := l.BoundVolume(ctx, namespace, "bound-gone")
		if err := errors.Join(err, l.Refresh(ctx, claim)); err != nil || (claim.Annotations[objects.SelectedNode] == "" && volume.Spec.NodeAffinity == nil) {
			return err
		}
		return errors.New("a pin is still there")
	})
	lab.Eventually(t, "the webhook repairs a claim for the gone node", func() error {
		claim := objects.ClaimOn(namespace, "new-gone", unserved.Name, "gone")
		if err := l.Client.Create(ctx, claim, client.DryRunAll); err != nil || claim.Annotations[objects.SelectedNode] == "" {
			return err
		}
		return errors.New("the claim came back unchanged")
	})
	for _, node := range surviving {
		l.Create(t, objects.ClaimOn(namespace, "new-"+node, unserved.Name, node))
	}
	lab.Consistently(t, 4*time.Second, "the other nodes' claims and volumes are untouched", func() error {
		return Each(surviving, func(node string) error {
			for _, kind := range []string{"unbound-", "bound-", "new-"} {
				claim := objects.Claim(namespace, kind+node, "")
				if err := l.Refresh(ctx, claim); err != nil || claim.Annotations[objects.SelectedNode] != node {
					return errors.Join(err, fmt.Errorf("claim %s has annotations %v", claim.Name, claim.Annotations))
				}
			}
			volume, err := l.BoundVolume(ctx, namespace, "bound-"+node)
			if err == nil && (volume.UID != volumes[node].UID || volume.Spec.NodeAffinity == nil) {
				err = fmt.Errorf("the volume of node %s was rewritten", node)
			}
			return err
		})
	})
}
