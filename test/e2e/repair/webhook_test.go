package repair_test

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/objects"
)

// runWebhook has so long a grace that whatever is repaired was repaired at admission.
func (r *rig) runWebhook(flags ...string) *lab.Unmoor {
	r.Helper()
	options := r.options(append([]string{"--node-gone-grace=1h"}, flags...)...)
	options.NoWebhook = false
	process := r.lab.Run(r, options)
	r.awaitMetric(process, 1, "unmoor_webhook_probe_success")
	return process
}

func (r *rig) restoredVolume(name, driver string) *corev1.PersistentVolume {
	pinned := objects.Term(objects.In(csi.EBSZoneKey, zone), objects.In(corev1.LabelHostname, "of-another-cluster"))
	return objects.Volume(r.namespace+"-"+name, driver, objects.Claim(r.namespace, name, csi.ClassEBS), pinned)
}

func TestWebhookRepairsWhatArrives(t *testing.T) {
	r := newRig(t)
	existing := objects.ClaimOn(r.namespace, "existing", noClass, "gone")
	justLeft := r.namespace + "-just-left"
	r.lab.Create(t, existing)
	r.must(r.addNode(justLeft))
	process := r.runWebhook()

	rehearsed := objects.ClaimOn(r.namespace, "rehearsed", noClass, "gone")
	r.must(r.lab.Client.Create(r.ctx, rehearsed, client.DryRunAll))
	restored := objects.ClaimOn(r.namespace, "restored", noClass, "gone")
	r.lab.Create(t, restored)
	r.annotate(existing, "example.com/note", "edited")
	for _, claim := range []*corev1.PersistentVolumeClaim{rehearsed, restored, existing} {
		if _, selected := claim.Annotations[pins.SelectedNode]; selected || claim.Annotations[pins.RemovedSelectedNode] != "gone" {
			t.Errorf("claim %s has %v", claim.Name, claim.Annotations)
		}
	}

	disk, unknown := r.restoredVolume("disk", csi.EBS), r.restoredVolume("unknown", "example.com")
	pinned := disk.Spec.NodeAffinity.DeepCopy()
	r.lab.Create(t, disk, unknown)
	if diff := cmp.Diff([]*corev1.VolumeNodeAffinity{zoneOnly, pinned}, []*corev1.VolumeNodeAffinity{disk.Spec.NodeAffinity, unknown.Spec.NodeAffinity}); diff != "" {
		t.Errorf("affinities (-want +got):\n%s", diff)
	}
	if got := disk.Annotations[pins.RemovedAffinity]; got != pins.EncodeAffinity(pinned) {
		t.Errorf("the volume keeps %q as what was removed", got)
	}

	r.annotate(restored, pins.SelectedNode, "chosen-by-the-scheduler")
	r.must(r.lab.Kubelets.RemoveNode(r.ctx, justLeft))
	defer r.proxy.StallWatches("nodes")()
	uncached := r.namespace + "-uncached"
	r.must(r.addNode(uncached))
	for _, node := range []string{justLeft, uncached, r.survivor} {
		r.lab.Create(t, objects.ClaimOn(r.namespace, node, noClass, node))
		r.must(r.selects(node, node))
	}
	r.must(r.selects("restored", "chosen-by-the-scheduler"))

	r.awaitMetric(process, 2, "unmoor_repairs_total", "action=StripSelectedNode", "source=webhook")
	r.awaitMetric(process, 1, "unmoor_repairs_total", "action=RewriteAffinity", "source=webhook")
	r.awaitEvent(restored, pins.ReasonNodeGone)
	if events, err := r.lab.Events(r.ctx, rehearsed, ""); err != nil || len(events) > 0 {
		t.Errorf("a dry-run request left the Events %v, %v", events, err)
	}
}

func TestWebhookPatchesNothingInADryRun(t *testing.T) {
	r := newRig(t)
	process := r.runWebhook("--dry-run")
	volume := r.restoredVolume("disk", csi.EBS)
	pinned := volume.Spec.NodeAffinity.DeepCopy()
	r.lab.Create(t, objects.ClaimOn(r.namespace, "restored", noClass, "gone"), volume)
	r.must(r.selects("restored", "gone"))
	if diff := cmp.Diff(pinned, volume.Spec.NodeAffinity); diff != "" {
		t.Errorf("affinity (-want +got):\n%s", diff)
	}
	r.awaitMetric(process, 2, "unmoor_repairs_total", "source=webhook", "result=dry_run")
}

func TestControllerIsEnoughWhenTheWebhookHangsOrIsDown(t *testing.T) {
	r := newRig(t)
	webhook := r.runWebhook()
	controller := r.run()
	for i, disable := range []func(){func() { webhook.Signal(syscall.SIGSTOP) }, webhook.Kill} {
		disable()
		claim := objects.ClaimOn(r.namespace, fmt.Sprint("claim-", i), noClass, "gone")
		r.lab.Create(t, claim)
		if claim.Annotations[pins.SelectedNode] == "" {
			t.Fatal("the webhook answered")
		}
		r.eventually("the controller repairs it", func() error { return r.selects(claim.Name, "") })
	}
	r.awaitMetric(controller, 2, "unmoor_repairs_total", "source=controller", "result=success")
}

func TestProbeNoticesThatTheWebhookIsNotCalled(t *testing.T) {
	r := newRig(t)
	ports, err := r.lab.Ports(1)
	r.must(err)
	// The Service leads to the lab's own choice of port, where nothing listens now.
	options := r.options(fmt.Sprint("--webhook-bind-address=127.0.0.1:", ports[0]))
	options.NoWebhook = false
	process := r.lab.Run(t, options)
	r.eventually("a probe has failed", func() error {
		if !strings.Contains(process.Log(), "did not call the webhook") {
			return errors.New("none has")
		}
		return nil
	})
	r.awaitMetric(process, 0, "unmoor_webhook_probe_success")
}
