package repair_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/objects"
	"unmoor.io/unmoor/test/lab/operators"
)

// replicas is the StatefulSet db, whose claims are on the given nodes. Those nodes take no other pod.
type replicas struct {
	*rig
	count  int
	claims []*corev1.PersistentVolumeClaim
}

func (r *rig) startReplicas(policy appsv1.PodManagementPolicyType, templates []string, nodes ...string) replicas {
	r.Helper()
	db := replicas{rig: r, count: len(nodes)}
	set := objects.StatefulSet(r.pod("db"), int32(len(nodes)), classReleasable)
	set.Spec.PodManagementPolicy, set.Spec.VolumeClaimTemplates = policy, nil
	for _, template := range templates {
		set.Spec.VolumeClaimTemplates = append(set.Spec.VolumeClaimTemplates, *objects.Claim("", template, classReleasable))
	}
	for ordinal, node := range nodes {
		if slices.Index(nodes, node) == ordinal {
			r.must(r.addNode(node))
		}
		for _, template := range templates {
			db.claims = append(db.claims, objects.ClaimOn(r.namespace, fmt.Sprint(template, "-db-", ordinal), classReleasable, node))
			r.lab.Create(r, db.claims[len(db.claims)-1])
		}
	}
	r.lab.Create(r, set)
	r.eventually("all replicas run", db.running)
	for _, node := range nodes {
		r.must(r.lab.Client.Patch(r.ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}, merge(`{"spec":{"unschedulable":true}}`)))
	}
	r.must(r.ageClaims())
	return db
}

// ageClaims waits for the next second. A peer counts only if its claim is older than the loss, by whole seconds.
func (r *rig) ageClaims() error {
	return lab.Sleep(r.ctx, time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
}

func (db replicas) running() (err error) {
	for ordinal := range db.count {
		err = errors.Join(err, db.lab.PodRunning(db.ctx, db.namespace, fmt.Sprint("db-", ordinal)))
	}
	return err
}

// released checks which claims are new ones.
func (db replicas) released(want ...string) error {
	var names []string
	for _, old := range db.claims {
		if now, err := db.claim(old.Name); err == nil && now.UID != old.UID {
			names = append(names, old.Name)
		}
	}
	if !slices.Equal(names, want) {
		return fmt.Errorf("released: %v, want %v", names, want)
	}
	return nil
}

func TestOneReplicaIsReleasedAtATime(t *testing.T) {
	l := parallelLab(t)
	for _, policy := range []appsv1.PodManagementPolicyType{appsv1.ParallelPodManagement, appsv1.OrderedReadyPodManagement} {
		t.Run(string(policy), func(t *testing.T) {
			r := newRigOn(t, l)
			node := r.namespace + "-doomed"
			db := r.startReplicas(policy, []string{"data", "log"}, node, node, r.namespace+"-peer", r.namespace+"-peer")
			// With no node that takes it, the first replica cannot become Ready.
			r.must(errors.Join(r.lab.Kubelets.RemoveNode(r.ctx, r.survivor), r.lab.Kubelets.RemoveNode(r.ctx, node)))
			r.eventually("the first replica waits", func() error { return r.waiting("db-0") })

			process := r.run()
			onlyTheFirst := func() error { return db.released("data-db-0", "log-db-0") }
			r.eventually("both claims of the first replica are new", onlyTheFirst)
			process.Kill()
			r.run()
			lab.Consistently(t, 2*time.Second, "a new process holds the second replica back too", onlyTheFirst)

			r.must(r.addNode(r.survivor))
			r.eventually("all replicas run again", db.running)
		})
	}
}

func TestAnOrderedSetsReplicaWaitsForTheEarlierOnes(t *testing.T) {
	r := newRig(t)
	silent, doomed := r.namespace+"-silent", r.namespace+"-doomed"
	db := r.startReplicas(appsv1.OrderedReadyPodManagement, []string{"data"}, silent, doomed, r.namespace+"-peer", r.namespace+"-peer")
	r.must(r.lab.Kubelets.RemoveNode(r.ctx, doomed))
	r.eventually("the second replica waits", func() error { return r.waiting("db-1") })
	r.must(errors.Join(r.lab.Kubelets.HaltNode(r.ctx, silent),
		r.lab.Client.Status().Patch(r.ctx, r.pod("db-0"), merge(`{"status":{"conditions":[{"type":"Ready","status":"False"}]}}`))))

	r.run("--repair-timeout=1s")
	r.awaitEvent(db.claims[1], "ReplicaNotReady")
	r.must(db.released())
	r.must(r.lab.Kubelets.RemoveNode(r.ctx, silent))
	r.eventually("both are released, in order", func() error { return errors.Join(db.released("data-db-0", "data-db-1"), db.running()) })
}

func TestOperatorsGetNewClaimsEachByItsRule(t *testing.T) {
	for _, class := range []string{classStrimzi, classKruise, classPostgres} {
		t.Run(class, func(t *testing.T) {
			r := newRig(t)
			w := r.strand(class)[0]
			r.forgetKeptVolumes()
			process := r.run()
			r.eventually("the cluster has both members again", w.repaired)
			r.awaitMetric(process, 1, "unmoor_pods_freed_total", "action=ReleaseClaim")

			claims := map[string]float64{classStrimzi: 1, classKruise: 1, classPostgres: 2}[class]
			r.awaitMetric(process, claims, "unmoor_kept_volumes", "node=gone")
			r.must(r.addNode(w.node))
			r.awaitMetric(process, claims, "unmoor_kept_volumes", "node=returned")
			if advice := r.awaitEvent(w.original, "KeptNodeReturned").Message; strings.Contains(advice, "unmoor restore") == (class == classPostgres) {
				t.Errorf("restore refuses only an instance's claim, and the Event says: %s", advice)
			}
		})
	}
}

// startCluster runs an operator's cluster db, with its members on the given nodes.
func (r *rig) startCluster(class string, nodes ...string) (running func() error) {
	r.Helper()
	for i, node := range nodes {
		if node != r.survivor && slices.Index(nodes, node) == i {
			r.must(r.addNode(node))
		}
	}
	r.must(r.operator().Add(r.ctx, operators.Cluster{Kind: operatorKinds[class], Pod: r.pod("db"), Class: class, Nodes: nodes}))
	running = replicas{rig: r, count: len(nodes)}.running
	r.eventually("all members run", running)
	r.must(r.ageClaims())
	return running
}

func TestTwoLostInstancesAreReplacedOnlyAfterAFailover(t *testing.T) {
	r := newRig(t)
	doomed := r.namespace + "-doomed"
	running := r.startCluster(classPostgres, doomed, doomed, r.survivor, r.survivor)
	r.operator().HoldFailover.Store(true)
	r.must(r.lab.Kubelets.RemoveNode(r.ctx, doomed))
	r.eventually("the primary waits", func() error { return r.waiting("db-0") })
	process := r.run()
	r.awaitMetric(process, 2, "unmoor_held_actions", "hold=AllReplicasLost")
	lab.Consistently(t, time.Second, "nothing is written, though the grace is over", r.noWrites)

	r.operator().HoldFailover.Store(false)
	r.eventually("all instances run again", running)
	r.awaitMetric(process, 4, "unmoor_repairs_total", "action=ReleaseClaim")
}

func TestARecreationKeepsAClaimThatAnotherWriterMadeFirst(t *testing.T) {
	r := newRig(t)
	w := r.strand(classCache)[0]
	synced := objects.Claim(r.namespace, w.oldClaim.Name, classCache)
	synced.Labels, synced.Annotations = w.oldClaim.Labels, map[string]string{helmRelease: "shop", "example.com/synced": "true"}
	w.interrupt(claimsCreation, func() apiproxy.Fault {
		if err := r.lab.Client.Create(r.ctx, synced); err != nil {
			t.Error(err)
		}
		return apiproxy.Fault{}
	})
	process := r.run()
	r.eventually("the pod runs", w.repaired)
	if claim, err := r.claim(synced.Name); err != nil || claim.Annotations["example.com/synced"] == "" {
		t.Errorf("the claim has %v, %v", claim.Annotations, err)
	}
	r.awaitMetric(process, 1, "unmoor_repairs_total", "action=RecreateClaim")
	r.awaitMetric(process, 1, "unmoor_pods_freed_total", "action=RecreateClaim")
}

// forgetKeptVolumes keeps those of earlier tests out of the count.
func (r *rig) forgetKeptVolumes() {
	r.Helper()
	r.must(r.lab.Client.DeleteAllOf(r.ctx, &corev1.PersistentVolume{}, client.HasLabels{pins.KeptLabel}))
}

func TestAClaimIsRecreatedOnlyIfItsQuotaWillLetItBack(t *testing.T) {
	r := newRig(t)
	w := r.strand(classCache)[0]
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: "storage"}}
	r.lab.Create(t, quota)
	// The lab has no quota controller to keep the status.
	set := func(used, hard string) {
		r.must(r.lab.Client.Status().Patch(r.ctx, quota, merge(`{"status":{"used":{"requests.storage":%q},"hard":{"requests.storage":%q}}}`, used, hard)))
	}
	set("1Gi", "500Mi")
	r.eventually("the API server knows the quota", func() error {
		if err := r.lab.Client.Create(r.ctx, objects.Claim(r.namespace, "probe", classCache), client.DryRunAll); err == nil {
			return errors.New("it would take another claim")
		}
		return nil
	})
	w.interrupt(moment{write: claimsDelete.write, after: true}, func() apiproxy.Fault {
		set("0", "1Gi")
		return apiproxy.Fault{}
	})
	r.run()
	r.eventually("the claim stays", func() error { return errors.Join(w.inState(api.RepairStuck, "ReplacementRefused"), w.untouched()) })
	set("1Gi", "1Gi")
	r.eventually("a quota that is just full is no obstacle", w.repaired)
}
