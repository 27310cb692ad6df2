package repair_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/objects"
)

func TestReportsSayOnceWhatToDo(t *testing.T) {
	r := newRig(t)
	workloads := r.strand(csi.ClassLocal, csi.ClassPinnedNFS, csi.ClassPinnedNFS, classUnfenced)
	local, fromGit, ignored, unfenced := workloads[0], workloads[1], workloads[2], workloads[3]
	r.annotate(fromGit.original, "meta.helm.sh/release-name", "shop")
	r.annotate(ignored.oldClaim, pins.OnNodeLoss, "ignore")
	process := r.run("--strip-selected-node=false")

	advice := map[*workload]corev1.Event{}
	for w, reason := range map[*workload]string{local: pins.ReasonLocalData, fromGit: pins.ReasonManagedElsewhere, unfenced: pins.ReasonPinIsOnlyFence} {
		r.awaitMetric(process, 1, "unmoor_stranded_volumes", "reason="+reason)
		advice[w] = r.awaitEvent(w.oldClaim, reason)
		r.awaitEvent(r.pod(w.name+"-0"), reason)
	}
	pass := 0
	lab.Consistently(t, time.Second, "further passes repeat nothing and write nothing", func() error {
		pass++
		r.annotate(ignored.oldClaim, "unmoor.io/test", fmt.Sprint(pass))
		events, err := r.lab.Events(r.ctx, local.oldClaim, pins.ReasonLocalData)
		if err == nil && (len(events) != 1 || events[0].Count != 1 || events[0].Type != corev1.EventTypeWarning) {
			err = fmt.Errorf("the Events are %v", events)
		}
		return errors.Join(err, r.noWrites())
	})
	r.awaitMetric(process, 3, "unmoor_stranded_volumes")

	for w, event := range advice {
		r.runAdvised(event)
		r.eventually("the advice frees the pod", w.running)
	}
	r.awaitMetric(process, 0, "unmoor_stranded_volumes")
	r.must(ignored.untouched())
}

func TestDryRunOnlyFinishesWhatHasBegun(t *testing.T) {
	r := newRig(t)
	r.forceReplacement()
	workloads := r.prepare(csi.ClassPinnedEBS, csi.ClassPinnedEBS, csi.ClassPinnedEBS, classReleasable)
	begun, fresh := workloads[:2], workloads[2:]
	r.each(begun, (*workload).loseNode)
	traps := []*trap{begun[0].freeze(inTheGap), begun[1].freeze(afterBeginning)}
	first := r.run()
	for _, trap := range traps {
		r.awaitTrap(trap)
	}
	first.Kill()
	r.each(fresh, (*workload).loseNode)

	r.proxy = r.lab.Proxy(t)
	process := r.run("--dry-run")
	for _, w := range begun {
		r.eventually("the replacement is finished", w.repaired)
	}
	for _, w := range fresh {
		r.awaitEvent(w.oldClaim, "DryRun")
	}
	r.awaitMetric(process, 1, "unmoor_repairs_total", "action=ReleaseClaim", "result=dry_run")
	for _, request := range r.writes() {
		if request.Verb != "create" && !slices.ContainsFunc(begun, func(w *workload) bool { return w.concerns(request) }) ||
			request.Verb == "create" && request.Resource != "persistentvolumes" {
			t.Errorf("a dry run asked to %s", request)
		}
	}
	for _, w := range fresh {
		r.must(errors.Join(w.untouched(), r.selects(w.oldClaim.Name, w.node)))
	}
}

func TestSwitchesAndTheSelectorHoldActionsBack(t *testing.T) {
	r := newRig(t)
	workloads := r.strand(csi.ClassPinnedEBS, classReleasable)
	elsewhere := objects.ClaimOn(r.lab.NewNamespace(t), "data", csi.ClassPerNode, "gone")
	r.lab.Create(t, elsewhere)

	process := r.run("--rewrite-affinity=false", "--release-claims=false")
	r.awaitMetric(process, 2, "unmoor_stranded_volumes", "reason="+pins.ReasonActionDisabled)
	r.awaitMetric(process, 1, "unmoor_repairs_total", "action=StripSelectedNode", "result=success")
	lab.Consistently(t, time.Second, "nothing else changes", func() error {
		if err := r.lab.Refresh(r.ctx, elsewhere); err != nil || elsewhere.Annotations[pins.SelectedNode] == "" {
			return errors.Join(err, errors.New("a claim of another namespace was repaired"))
		}
		return errors.Join(workloads[0].untouched(), workloads[1].untouched())
	})
}

func TestLimitsHoldAcrossARestart(t *testing.T) {
	r := newRig(t)
	r.forceReplacement()
	workloads := r.strand(csi.ClassPinnedEBS, csi.ClassPinnedEBS, csi.ClassPinnedNFS, csi.ClassPinnedNFS)
	var underWay atomic.Int32
	for _, w := range workloads {
		w.follow(func(now moment) apiproxy.Fault {
			if now == afterBeginning && underWay.Add(1) > 1 {
				t.Error("two replacements ran at once")
			}
			if now.after && strings.Contains(now.kind, string(api.RepairSucceeded)) {
				underWay.Add(-1)
			}
			return apiproxy.Fault{}
		})
	}
	flags := []string{"--max-concurrent-repairs=1", "--max-repairs-per-hour=3"}
	threeDone := func() error {
		if done := slices.DeleteFunc(slices.Clone(workloads), func(w *workload) bool { return w.inState(api.RepairSucceeded, "") != nil }); len(done) != 3 {
			return fmt.Errorf("%d are done", len(done))
		}
		return nil
	}
	first := r.run(flags...)
	r.eventually("three are repaired", threeDone)
	r.eventually("the fourth names the limit that now holds it", func() error {
		for _, w := range workloads {
			if record, err := w.record(); err == nil && strings.Contains(record.Status.Message, "3 volume repairs an hour") {
				return nil
			}
		}
		return errors.New("none does")
	})
	first.Kill()

	second := r.run(append(flags, "--repair-timeout=1s")...)
	r.awaitMetric(second, 1, "unmoor_stuck_repairs", "reason=LimitReached")
	r.must(threeDone())
}

func TestStuckRepairsShowAndDelayNoOther(t *testing.T) {
	r := newRig(t)
	r.forceReplacement()
	workloads := r.prepare(append([]string{csi.ClassPinnedEBS}, slices.Repeat([]string{csi.ClassPinnedNFS}, 5)...)...)
	attached, foreign, refused, failing, inUse, healthy := workloads[0], workloads[1], workloads[2], workloads[3], workloads[4], workloads[5]
	detach := r.lab.Storage.HangDriver(attached.original.Name)
	r.each(workloads[:5], (*workload).loseNode)
	finalizers := func(list ...string) {
		r.must(r.lab.Client.Patch(r.ctx, foreign.original, merge(`{"metadata":{"finalizers":["%s"]}}`, strings.Join(list, `","`))))
	}
	usual := slices.Clone(foreign.original.Finalizers)
	finalizers(append(slices.Clone(usual), "example.com/backup")...)
	accept := r.proxy.Add(apiproxy.Hook{Before: func(request apiproxy.Request) apiproxy.Fault {
		switch creates := request.Verb == "create" && request.Resource == "persistentvolumes"; {
		case creates && refused.concerns(request):
			return apiproxy.Fault{Status: http.StatusForbidden}
		case creates && failing.concerns(request) && request.Writes():
			return unavailable
		}
		return apiproxy.Fault{}
	}})
	// It is bound without the scheduler. Its volume is NFS, so only the pod stands in the way.
	user := r.pod("user", objects.Mounting(inUse.oldClaim.Name), objects.OnNode(r.survivor))
	r.lab.Create(t, user)

	process := r.run("--max-concurrent-repairs=1", "--repair-timeout=2s")
	for w, reason := range map[*workload]string{
		attached: "VolumeAttached", foreign: "UnknownFinalizer", refused: "ReplacementRefused", failing: "RequestFailed", inUse: "VolumeInUse",
	} {
		r.eventually("the wait shows", func() error { return w.inState(api.RepairStuck, reason) })
		r.awaitEvent(w.oldClaim, reason)
		r.awaitMetric(process, 1, "unmoor_stuck_repairs", "reason="+reason)
		if w != failing {
			r.must(w.untouched())
		}
	}
	r.must(healthy.loseNodeUnderRepair())
	r.eventually("another volume is repaired meanwhile", healthy.repaired)
	metrics, err := process.Metrics(r.ctx)
	r.must(err)
	if age := metrics.Sum("unmoor_oldest_open_repair_seconds"); age < 1 {
		t.Errorf("the oldest open repair is %g s old", age)
	}

	detach()
	accept()
	finalizers(usual...)
	r.must(client.IgnoreNotFound(r.lab.Client.Delete(r.ctx, user, client.GracePeriodSeconds(0))))
	for _, w := range workloads {
		r.eventually("the repair goes on", w.repaired)
	}
	r.awaitMetric(process, 0, "unmoor_stuck_repairs")
}

func TestAVolumeThatWillNotStayRetainIsNotDeleted(t *testing.T) {
	r := newRig(t)
	r.forceReplacement()
	w := r.strand(csi.ClassPinnedNFS)[0]
	r.proxy.Add(apiproxy.Hook{After: func(request apiproxy.Request, _ int) apiproxy.Fault {
		if request.Writes() && request.Resource == "persistentvolumes" {
			_ = r.lab.Client.Patch(r.ctx, w.original.DeepCopy(), merge(`{"metadata":{"annotations":{"unmoor.io/retained-by":null}},"spec":{"persistentVolumeReclaimPolicy":"Delete"}}`))
		}
		return apiproxy.Fault{}
	}})
	r.run("--repair-timeout=100ms")
	r.awaitEvent(w.oldClaim, "ChangesUndone")
	r.must(r.noDeletes())
}

func TestRecordsFromABackupAreNeverActedOn(t *testing.T) {
	r := newRig(t)
	r.forceReplacement()
	workloads := r.strand(csi.ClassPinnedEBS, csi.ClassPinnedEBS)
	traps := []*trap{workloads[0].freeze(inTheGap), workloads[1].freeze(inTheGap)}
	first := r.run()
	var backups []*api.VolumeRepair
	for i, w := range workloads {
		r.awaitTrap(traps[i])
		record, err := w.record()
		r.must(err)
		record.ObjectMeta = metav1.ObjectMeta{Name: record.Name, Finalizers: record.Finalizers}
		backups = append(backups, record)
	}
	first.Kill()
	r.clearRecords()
	// Some backup tools restore no status.
	backups[1].Status = api.VolumeRepairStatus{}
	expired, recent := backups[0].DeepCopy(), backups[0].DeepCopy()
	for record, age := range map[*api.VolumeRepair]time.Duration{expired: 2 * time.Hour, recent: time.Minute} {
		record.ObjectMeta = metav1.ObjectMeta{GenerateName: "finished-"}
		record.Status = api.VolumeRepairStatus{State: api.RepairSucceeded, Finished: metav1.NewTime(time.Now().Add(-age))}
	}
	r.lab.Create(t, backups[0], backups[1], expired, recent)

	r.proxy = r.lab.Proxy(t)
	r.run("--repair-retention=1h")
	for i, state := range []api.RepairState{api.RepairAbandoned, api.RepairCancelled} {
		r.eventually("the copy is closed, and the finalizer that it left is removed", func() error {
			return errors.Join(workloads[i].inState(state, ""), workloads[i].settled())
		})
	}
	for _, request := range r.writes() {
		if request.Resource == "persistentvolumes" {
			t.Errorf("Unmoor asked to %s", request)
		}
	}
	r.eventually("the old record expires", func() error {
		if err := r.lab.Refresh(r.ctx, expired); !apierrors.IsNotFound(err) {
			return errors.Join(err, errors.New("it is still there"))
		}
		return nil
	})
	r.must(r.lab.Refresh(r.ctx, recent))
}

func TestAnUntrustworthyNodeListCausesNoRepair(t *testing.T) {
	r := newRig(t)
	workloads := r.prepare(csi.ClassPinnedEBS, classReleasable)
	var lists atomic.Int32
	slowListEnded := make(chan struct{})
	r.proxy.Add(apiproxy.Hook{Before: func(request apiproxy.Request) apiproxy.Fault {
		if request.Resource != "nodes" || request.Verb != "list" {
			return apiproxy.Fault{}
		}
		switch lists.Add(1) {
		case 1:
			return apiproxy.Fault{Status: http.StatusTooManyRequests}
		case 2:
			return apiproxy.Fault{Status: http.StatusGatewayTimeout}
		case 3:
			<-slowListEnded
		}
		return apiproxy.Fault{}
	}})
	endSlowList := sync.OnceFunc(func() { close(slowListEnded) })
	defer endSlowList()
	process := r.lab.Launch(t, r.options("--node-gone-grace=0", "--release-grace=0"))
	r.eventually("two lists have failed and a third hangs", func() error {
		if lists.Load() < 3 {
			return errors.New("not yet")
		}
		return nil
	})
	lab.Consistently(t, time.Second, "it is not ready and writes nothing", func() error {
		if process.Ready(r.ctx) == nil {
			return errors.New("it is ready")
		}
		return r.noWrites()
	})
	defer r.proxy.StallWatches("nodes")()
	endSlowList()
	r.must(process.AwaitReady(r.ctx))

	// A node that the stalled watch hides is found by the uncached read, which also mends the view.
	hidden := r.namespace + "-hidden"
	r.must(r.addNode(hidden))
	r.lab.Create(t, objects.ClaimOn(r.namespace, "late", classReleasable, hidden))
	r.eventually("the nodes are listed again", func() error {
		if lists.Load() < 4 {
			return errors.New("not yet")
		}
		return nil
	})
	lab.Consistently(t, time.Second, "nothing is written", r.noWrites)
	r.must(errors.Join(r.selects("late", hidden), workloads[0].running(), workloads[1].running()))
}
