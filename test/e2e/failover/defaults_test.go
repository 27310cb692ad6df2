package failover_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/objects"
)

var defaults = recovery.Defaults(lab.Namespace)

// releaseGrace is the one departure from the defaults, which would take five minutes.
const releaseGrace = 15 * time.Second

func TestTheDefaultInstall(t *testing.T) {
	proxy := shared.Proxy(t)
	shared.Run(t, lab.UnmoorOptions{Proxy: proxy, Flags: []string{"--release-grace=" + releaseGrace.String()}})
	for name, play := range map[string]func(*workload){
		"a silent deleted Node":            silentDeletedNode,
		"a Node that the cloud deleted":    nodeDeletedByTheCloud,
		"a pinned disk":                    pinnedDisk,
		"a deleted Node that answers":      deletedNodeThatAnswers,
		"a Node that returns unseen":       nodeThatReturnsUnseen,
		"a stopped machine":                stoppedMachine,
		"someone else's taint":             someoneElsesTaint,
		"failover-after":                   failoverAfter,
		"release on a machine that is off": func(w *workload) { localDataOnAStoppedMachine(w, pins.Release) },
		"recreate on one":                  func(w *workload) { localDataOnAStoppedMachine(w, pins.Recreate) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			play(newWorkload(t, proxy))
		})
	}
}

func silentDeletedNode(w *workload) {
	w.start(csi.ClassEBS).add(w.next)
	attachment, err := w.oldAttachment()
	lab.Must(w, err)
	release := shared.Storage.HangDriver(w.volume.Name)
	w.deleteNode()
	outage := w.awaitOutage(api.NodeGone, "DetachVolume pod/"+w.namespace+"/db-0", "DetachVolume volumeattachment/"+attachment.Name)
	if status := outage.Status; !strings.Contains(status.Evidence, "silent") || status.Probed.IsZero() ||
		status.Actions[0].Time.Sub(status.Began.Time) < defaults.NodeGoneGrace || outage.Spec.ProviderID != w.old.ProviderID {
		w.Errorf("the NodeOutage has %+v and %+v", outage.Spec, status)
	}

	detachFails := func() error {
		attachment, err := w.oldAttachment()
		if err == nil && (attachment.Status.DetachError == nil || len(attachment.Finalizers) == 0) {
			return fmt.Errorf("the attachment has the finalizers %v and %+v", attachment.Finalizers, attachment.Status)
		}
		return errors.Join(err, w.attachedTo(w.old))
	}
	lab.Eventually(w, "the driver is asked to detach", detachFails)
	lab.Consistently(w, 2*time.Second, "only the driver ends the attachment", detachFails)
	release()
	w.awaitMoved()
	w.awaitRecord("says when the pod ran again", ranAgain)
}

func ranAgain(status api.NodeOutageStatus) bool {
	return len(status.Pods) == 1 && status.Pods[0].Owner == "StatefulSet/db" && !status.Pods[0].RanAgain.IsZero()
}

// The disk has no fence, so only the cloud controller's Event can free it.
func nodeDeletedByTheCloud(w *workload) {
	w.old.CSIDriver, w.next.CSIDriver = csi.Ceph, csi.Ceph
	w.start(csi.ClassCeph).add(w.next)
	w.halt()
	outage := w.awaitRecord("is silent", func(status api.NodeOutageStatus) bool { return !status.SilentSince.IsZero() })
	w.deleteNode()
	w.awaitEvent(pins.ReasonDetachIsNoFence)
	lab.Must(w, w.attachedTo(w.old))

	shared.Create(w, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: w.old.NodeName + ".deleting"},
		InvolvedObject: corev1.ObjectReference{Kind: "Node", Name: w.old.NodeName, UID: outage.Spec.NodeUID},
		Reason:         "DeletingNode", Source: corev1.EventSource{Component: "cloud-node-lifecycle-controller"},
	})
	w.awaitRecord("has the proof", func(status api.NodeOutageStatus) bool { return status.DeletedByCloud && status.State == api.NodeOff })
	w.awaitMoved()
}

func pinnedDisk(w *workload) {
	w.start(csi.ClassPinnedEBS).add(w.next)
	w.deleteNode()
	w.awaitMoved()
	w.awaitRecord("has the rewrite", func(status api.NodeOutageStatus) bool {
		return slices.ContainsFunc(status.Actions, func(done api.OutageAction) bool { return done.Action == string(pins.RewriteAffinity) })
	})
}

func deletedNodeThatAnswers(w *workload) {
	w.old.LeaseDuration = 12 * time.Second
	w.start(csi.ClassEBS).add(w.next)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: w.old.NodeName}}
	lab.Must(w, shared.Client.Delete(w.Context(), node))
	w.awaitLeaseOwner("NodeOutage")
	w.awaitOutage(api.NodeAlive)
	w.awaitEvent(pins.ReasonMachineRunning)
	lab.Consistently(w, w.old.LeaseDuration/2, "nothing is taken from it", w.untouched)

	w.add(w.old)
	w.awaitLeaseOwner("Node")
	w.awaitRecord("has ended", func(status api.NodeOutageStatus) bool { return !status.Ended.IsZero() })
	lab.Must(w, w.untouched())
}

func (w *workload) awaitLeaseOwner(kind string) {
	w.Helper()
	lab.Eventually(w, "the kubelet's Lease belongs to its "+kind, func() error {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: w.old.NodeName}}
		if err := shared.Refresh(w.Context(), lease); err != nil || len(lease.OwnerReferences) == 1 && lease.OwnerReferences[0].Kind == kind {
			return err
		}
		return fmt.Errorf("its owners are %v", lease.OwnerReferences)
	})
}

func nodeThatReturnsUnseen(w *workload) {
	w.start(csi.ClassEBS).add(w.next)
	returned := make(chan error, 1)
	var once sync.Once
	defer w.proxy.Add(apiproxy.Hook{After: func(request apiproxy.Request, _ int) apiproxy.Fault {
		// This list is the first request after the decision.
		if request.Query.Get("fieldSelector") == "spec.nodeName="+w.old.NodeName {
			once.Do(func() { returned <- shared.Kubelets.AddNode(w.Context(), w.old) })
		}
		return apiproxy.Fault{}
	}})()
	w.deleteNode()
	lab.Must(w, receive(returned))
	lab.Consistently(w, 2*time.Second, "it keeps its pod and its disk", w.untouched)
}

func stoppedMachine(w *workload) {
	w.start(csi.ClassEBS).addSet("tolerant", 1, csi.ClassEBS, objects.Tolerating(corev1.TaintNodeOutOfService))
	w.add(w.next)
	w.halt(lab.ShutdownTaint)
	w.awaitMoved()
	lab.Eventually(w, "the pod that tolerates the taint moves too", func() error { return w.runsOn("tolerant-0", w.next) })
	lab.Must(w, w.taintIs("unmoor")())
	w.awaitEvent("TaintOutOfService")
	if outage := w.awaitOutage(api.NodeOff, "TaintOutOfService node/"+w.old.NodeName); !strings.Contains(outage.Status.Evidence, "stopped") {
		w.Errorf("the evidence is %q", outage.Status.Evidence)
	}
	w.add(w.old)
	lab.Eventually(w, "the taint is lifted", w.taintIs(""))
	w.awaitOutage(api.NodeAlive)
	w.halt()
	w.awaitTimeline("Last heartbeat", "Off: .*stopped", "Tainted the node", "runs again", "The outage ended", "tolerant-0 StatefulSet/tolerant", "was lost at", "and is still")
}

// Kubernetes alone would leave this pod, which tolerates the taint.
func someoneElsesTaint(w *workload) {
	w.start(csi.ClassEBS, objects.Tolerating(corev1.TaintNodeOutOfService)).add(w.next)
	w.halt(lab.AdminsTaint)
	w.awaitMoved()
	w.awaitOutage(api.NodeOff, "DetachVolume pod/"+w.namespace+"/db-0")
	w.add(w.old)
	w.awaitOutage(api.NodeAlive)
	lab.Consistently(w, 3*time.Second, "the taint stays", w.taintIs(lab.AdminsTaint.Value))
}

func failoverAfter(w *workload) {
	w.start(w.class(csi.ClassEBS, pins.FailoverAfter, "2s")).addSet("other", 1, csi.ClassEBS)
	w.add(w.next)
	w.halt()
	w.awaitMoved()
	w.awaitRecord("says when the pod ran again", func(status api.NodeOutageStatus) bool {
		return status.State == api.NodeUnreachable && len(status.Actions) == 2 && len(status.Pods) == 2 && !status.Pods[0].RanAgain.IsZero()
	})
	stored := len(w.writes("nodeoutages"))
	lab.Consistently(w, defaults.NodeGoneGrace+time.Second, "the other pod stays, nothing is tainted, and the record rests", func() error {
		if pods, records := w.writes("pods"), w.writes("nodeoutages"); len(pods) != 1 || stored == 0 || len(records) != stored {
			return fmt.Errorf("Unmoor sent %s, and %s of which %d earlier", pods, records, stored)
		}
		return errors.Join(w.runsOn("other-0", w.old), w.taintIs("")())
	})
}

func localDataOnAStoppedMachine(w *workload, policy string) {
	w.start(w.class(csi.ClassLocal, pins.OnNodeLoss, policy), objects.OnePerNode("db")).add(w.next)
	if policy == pins.Release {
		w.addSet("db", 2, w.namespace)
		w.next = lab.Machine(w.namespace+"-third", "eu-west-1a", "for="+w.namespace)
		w.add(w.next)
		// A peer's claim has to be older than the loss, which dates from the last heartbeat, in whole seconds.
		after := time.Now().Add(time.Second)
		lab.Eventually(w, "the old kubelet is heard again", func() error {
			lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: w.old.NodeName}}
			if err := shared.Refresh(w.Context(), lease); err != nil || lease.Spec.RenewTime.After(after) {
				return err
			}
			return errors.New("it has not renewed its Lease")
		})
	}
	w.halt(lab.ShutdownTaint)
	lab.Eventually(w, "the pod runs on a new volume", func() error { return w.runsOn("db-0", w.next) })
	givesUp := func(done api.OutageAction) bool { return pins.Action(done.Action).GivesUpData() }
	status := w.awaitRecord("says when the data was given up", func(status api.NodeOutageStatus) bool { return slices.ContainsFunc(status.Actions, givesUp) }).Status
	if status.Actions[slices.IndexFunc(status.Actions, givesUp)].Time.Sub(status.OffSince.Time) < releaseGrace {
		w.Errorf("the grace was cut short: %+v", status)
	}
	lab.Must(w, shared.Refresh(w.Context(), w.volume))
	if w.volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain || shared.Storage.WasDestroyed(w.volume) {
		w.Errorf("the old volume is not kept: %+v", w.volume.Spec)
	}
	w.awaitTimeline(`Waited \w+ to start on a new, empty volume \(GraceNotOver`, "Began to give claim", "db-0 runs again", "was given up", "unmoor restore "+w.volume.Name)
	lab.Must(w, w.taintIs("unmoor")())
}
