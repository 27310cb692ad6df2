package failover_test

import (
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/objects"
)

const detaches = "action=DetachVolume"

// The holds depend on the whole cluster, so this test comes first, in a cluster with no other node.
func TestHolds(t *testing.T) {
	w := newWorkload(t, shared.Proxy(t)).start(csi.ClassEBS)
	process := shared.Run(t, w.hasty())
	w.deleteNode()
	w.awaitEvent("MostNodesGone")
	awaitMetric(t, process, 1, "unmoor_held_actions", detaches, "hold=MostNodesGone")
	awaitMetric(t, process, 1, "unmoor_open_outages", "state=Gone")
	w.awaitTimeline("is still Gone", `Still waiting to detach \(MostNodesGone`, "db-0 StatefulSet/db .* so far")

	own := objects.Namespace(lab.Namespace)
	lab.Must(t, shared.Client.Patch(t.Context(), own, merge(`{"metadata":{"annotations":{"unmoor.io/paused":"true"}}}`)))
	awaitMetric(t, process, 1, "unmoor_paused")
	w.add(w.next)
	w.awaitEvent("Paused")
	awaitMetric(t, process, 1, "unmoor_held_actions", detaches, "hold=Paused")
	lab.Must(t, w.untouched())

	lab.Must(t, shared.Client.Patch(t.Context(), own, merge(`{"metadata":{"annotations":null}}`)))
	w.awaitMoved()
	w.awaitEvent("DetachVolume")
	awaitMetric(t, process, 0, "unmoor_held_actions", detaches)
	awaitMetric(t, process, 1, "unmoor_repairs_total", detaches, "result=success")
	awaitMetric(t, process, 1, "unmoor_pods_freed_total", detaches)
	awaitMetric(t, process, 1, "unmoor_pod_downtime_seconds_count", detaches)
	w.awaitTimeline("Its Node was deleted", `Waited \w+ to detach \(MostNodesGone`, `Waited \w+ to detach \(Paused`,
		"Asked the driver to detach "+w.namespace+"/data-db-0", "db-0 runs again", `StatefulSet/db \w+s$`)
}

func TestADryRunChangesNothing(t *testing.T) {
	w := newWorkload(t, shared.Proxy(t)).start(csi.ClassEBS)
	w.add(w.next)
	process := shared.Run(t, w.hasty("--dry-run"))
	w.halt(lab.ShutdownTaint)
	w.awaitEvent("DryRun")
	awaitMetric(t, process, 1, "unmoor_repairs_total", "action=TaintOutOfService", "result=dry_run")
	awaitMetric(t, process, 1, "unmoor_repairs_total", detaches, "result=dry_run")
	lab.Must(t, w.untouched())
	process.Kill()

	process = shared.Run(t, w.hasty())
	w.awaitMoved()
	awaitMetric(t, process, 1, "unmoor_repairs_total", "action=TaintOutOfService", "result=success")
}

func TestARestartDoesNotBeginAGraceAgain(t *testing.T) {
	w := newWorkload(t, shared.Proxy(t)).start(csi.ClassEBS)
	w.add(w.next)
	patient := w.hasty("--node-gone-grace=1h")
	process := shared.Run(t, patient)
	w.deleteNode()
	w.awaitRecord("has the kubelet's silence", func(status api.NodeOutageStatus) bool { return !status.SilentSince.IsZero() })
	lab.Consistently(t, time.Second, "the grace is waited for", w.untouched)
	process.Kill()

	// This stands for the hour. A process that went by its own start would wait another.
	outage := w.awaitOutage(api.NodeGone)
	outage.Status.Began.Time = outage.Status.Began.Add(-time.Hour)
	lab.Must(t, shared.Client.Update(t.Context(), outage))
	shared.Run(t, patient)
	w.awaitMoved()
}

func TestAKillAtEveryWrite(t *testing.T) {
	w := newWorkload(t, shared.Proxy(t)).start(csi.ClassEBS)
	stopped := newWorkload(t, w.proxy).start(csi.ClassEBS)
	w.add(w.next)
	w.add(stopped.next)
	w.deleteNode()
	w.killAround("pods")
	w.killAround("volumeattachments")
	w.awaitMoved()

	stopped.halt(lab.ShutdownTaint)
	// Kubernetes often edits the Node first. The detach must not overtake the taint then.
	var patches atomic.Int32
	w.proxy.Add(apiproxy.Hook{Before: func(request apiproxy.Request) apiproxy.Fault {
		if request.Writes() && request.Resource == "nodes" && patches.Add(1) == 2 {
			return apiproxy.Fault{Status: http.StatusConflict}
		}
		return apiproxy.Fault{}
	}})
	w.killAround("nodes")
	lab.Must(t, stopped.taintIs("unmoor")())
	process := shared.Run(t, w.hasty())
	stopped.awaitMoved()
	process.Kill()
	w.add(stopped.old)
	w.killAround("nodes")
	lab.Must(t, stopped.taintIs("")())
}

// killAround runs one process that is killed before its first write to a resource, and one that is killed after it.
func (w *workload) killAround(resource string) {
	w.Helper()
	for _, after := range []bool{false, true} {
		launched, killed := make(chan *lab.Unmoor, 1), make(chan error, 1)
		kill := sync.OnceFunc(func() {
			(<-launched).Kill()
			killed <- nil
		})
		strike := func(request apiproxy.Request, now bool) apiproxy.Fault {
			if !now || !request.Writes() || request.Resource != resource {
				return apiproxy.Fault{}
			}
			kill()
			return apiproxy.Fault{Drop: true}
		}
		remove := w.proxy.Add(apiproxy.Hook{
			Before: func(request apiproxy.Request) apiproxy.Fault { return strike(request, !after) },
			After: func(request apiproxy.Request, status int) apiproxy.Fault {
				return strike(request, status < http.StatusMultipleChoices)
			},
		})
		launched <- shared.Launch(w, w.hasty())
		if err := receive(killed); err != nil {
			w.Fatalf("waiting for a write to %s: %v", resource, err)
		}
		remove()
	}
}
