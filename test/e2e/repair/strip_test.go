package repair_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/objects"
)

// noClass has no provisioner, so its claims stay unbound.
const noClass = "none"

// The scheduler's own flush comes after five minutes, well past the lab's patience.
func TestStrippedClaimsGetTheirPodsMoving(t *testing.T) {
	const count = 20
	r := newRig(t)
	for i := range count {
		name := fmt.Sprint("job-", i)
		r.lab.Create(t, objects.ClaimOn(r.namespace, name, csi.ClassPerNode, "gone"), r.pod(name+"-0", objects.Mounting(name)))
	}
	for i := range count {
		r.eventually("the pod is stuck", func() error { return r.waiting(fmt.Sprint("job-", i, "-0")) })
	}
	process := r.run()
	for i := range count {
		r.eventually("the pod runs", func() error { return r.lab.PodRunning(r.ctx, r.namespace, fmt.Sprint("job-", i, "-0")) })
	}
	claim, err := r.claim("job-0")
	r.must(err)
	if got := claim.Annotations[pins.RemovedSelectedNode]; got != "gone" {
		t.Errorf("the claim keeps %q as what was removed", got)
	}
	r.awaitEvent(claim, pins.ReasonNodeGone)
	r.awaitMetric(process, count, "unmoor_repairs_total", "action=StripSelectedNode", "source=controller", "result=success")
	r.awaitMetric(process, count, "unmoor_pods_freed_total", "action=StripSelectedNode")
}

func TestAClaimWhoseDiskIsBeingMadeIsNotStripped(t *testing.T) {
	r := newRig(t)
	node := r.namespace + "-doomed"
	claim := objects.ClaimOn(r.namespace, "data", csi.ClassEBS, node)
	answer := r.lab.Storage.HoldCreateVolume(r.namespace, claim.Name)
	defer answer()
	r.must(r.addNode(node))
	r.run()
	r.lab.Create(t, claim)
	r.awaitEvent(claim, "Provisioning")
	r.must(r.lab.Kubelets.RemoveNode(r.ctx, node))

	r.awaitEvent(claim, "ProvisioningInFlight")
	r.must(errors.Join(r.noWrites(), r.selects(claim.Name, node)))
	answer()
	volume := r.lab.AwaitBound(t, r.namespace, claim.Name)
	if disk, _ := r.lab.Storage.DiskOf(claim); csi.Disk(volume) != disk {
		t.Errorf("the volume names %s, and %s is left behind", csi.Disk(volume), disk)
	}
}

func TestStripWaitsForTheGraceAndSparesNodesThatExist(t *testing.T) {
	const grace = 2 * time.Second
	r := newRig(t)
	notReady := r.namespace + "-not-ready"
	r.must(errors.Join(r.addNode(notReady), r.lab.Kubelets.HaltNode(r.ctx, notReady)))
	for _, node := range []string{r.survivor, notReady} {
		r.lab.Create(t, objects.ClaimOn(r.namespace, node, noClass, node))
	}
	r.run("--node-gone-grace=" + grace.String())

	// An earlier test's claim may still name "gone", whose grace would have begun already.
	stale := objects.ClaimOn(r.namespace, "stale", noClass, r.namespace+"-gone")
	stale.Annotations["example.com/note"] = "keep"
	created := time.Now()
	r.lab.Create(t, stale, r.pod("blocked", objects.Mounting("stale")))
	r.eventually("the stale claim is stripped", func() error { return r.selects("stale", "") })
	if waited := time.Since(created); waited < grace {
		t.Errorf("it was stripped after %s", waited)
	}
	r.eventually("its pod, which stays stuck, gets the scheduler prompted", func() error {
		if claim, err := r.claim("stale"); err != nil || claim.Annotations["unmoor.io/nudged-at"] == "" || claim.Annotations["example.com/note"] != "keep" {
			return errors.Join(err, fmt.Errorf("the annotations are %v", claim.Annotations))
		}
		return nil
	})
	r.must(errors.Join(r.selects(r.survivor, r.survivor), r.selects(notReady, notReady)))
}

// createStale spreads unbound claims over nodes that do not exist.
func (r *rig) createStale(claims, nodes int) []*corev1.PersistentVolumeClaim {
	var group errgroup.Group
	group.SetLimit(16)
	var created []*corev1.PersistentVolumeClaim
	for i := range claims {
		claim := objects.ClaimOn(r.namespace, fmt.Sprint("claim-", i), "", fmt.Sprint("gone-", i%nodes))
		created = append(created, claim)
		group.Go(func() error { return r.lab.Client.Create(r.ctx, claim) })
	}
	r.must(group.Wait())
	return created
}

func TestManyClaimsCostOneWriteEachAndThenNothing(t *testing.T) {
	const claims, nodes = 200, 4
	r := newRigOn(t, parallelLab(t))
	r.createStale(claims, nodes)
	process := r.run()
	r.awaitMetric(process, claims, "unmoor_repairs_total", "action=StripSelectedNode", "result=success")

	count := func() map[string]int {
		counts := map[string]int{}
		for _, request := range r.proxy.Requests() {
			counts[request.Verb+" "+request.Resource]++
		}
		return counts
	}
	lab.Consistently(t, 2*time.Second, "no claim is read or written twice, and the claims of a node share its reads", func() error {
		if got := count(); got["patch persistentvolumeclaims"] != claims || got["get persistentvolumeclaims"] != 0 || got["get nodes"] < nodes || got["get nodes"] > claims/4 {
			return fmt.Errorf("the requests are %v", got)
		}
		return nil
	})
}

// BenchmarkThousandStaleClaims compares the controller, from the end of the grace, with a plain
// client that makes the same writes at the same rate limit.
func BenchmarkThousandStaleClaims(b *testing.B) {
	const claims, qps, burst = 1000, 100, 200
	for _, nodes := range []int{10, claims} {
		b.Run(fmt.Sprintf("nodes=%d", nodes), func(b *testing.B) {
			var plain, controller time.Duration
			for b.Loop() {
				plain += newRig(b).timePlainClient(claims, nodes, qps, burst)
				controller += newRig(b).timeController(claims, nodes, qps, burst)
			}
			b.ReportMetric(plain.Seconds()/float64(b.N), "plain-s")
			b.ReportMetric(controller.Seconds()/float64(b.N), "unmoor-s")
			b.ReportMetric(float64(controller)/float64(plain), "ratio")
		})
	}
}

func (r *rig) timePlainClient(claims, nodes, qps, burst int) time.Duration {
	config := rest.CopyConfig(r.lab.Config)
	config.QPS, config.Burst = float32(qps), burst
	limited, err := client.New(config, client.Options{})
	r.must(err)
	stale := r.createStale(claims, nodes)
	var group errgroup.Group
	group.SetLimit(32)
	started := time.Now()
	for _, claim := range stale {
		group.Go(func() error {
			return limited.Patch(r.ctx, claim, merge(`{"metadata":{"annotations":{%q:null}}}`, pins.SelectedNode))
		})
	}
	r.must(group.Wait())
	return time.Since(started)
}

func (r *rig) timeController(claims, nodes, qps, burst int) time.Duration {
	const grace = 3 * time.Second
	r.createStale(claims, nodes)
	changes, err := r.lab.Client.Watch(r.ctx, &corev1.PersistentVolumeClaimList{}, client.InNamespace(r.namespace))
	r.must(err)
	defer changes.Stop()
	options := r.options("--node-gone-grace="+grace.String(), fmt.Sprint("--kube-client-qps=", qps), fmt.Sprint("--kube-client-burst=", burst))
	options.Proxy = nil
	// Counting from the launch can only overstate the controller's time.
	graceEnds := time.Now().Add(grace)
	defer r.lab.Launch(r, options).Kill()
	stripped := map[string]bool{}
	for change := range changes.ResultChan() {
		if claim, ok := change.Object.(*corev1.PersistentVolumeClaim); ok && change.Type == watch.Modified && claim.Annotations[pins.SelectedNode] == "" {
			if stripped[claim.Name] = true; len(stripped) == claims {
				return time.Since(graceEnds)
			}
		}
	}
	r.Fatalf("the watch ended after %d repairs", len(stripped))
	return 0
}
