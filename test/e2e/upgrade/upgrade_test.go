// Package upgrade_test has today's code finish the repairs that a release was killed in.
package upgrade_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/objects"
)

const (
	zone       = "us-east-1a"
	lostNode   = "lost"
	releasable = "releasable"
	cache      = "cache"
)

// mostWrites exceeds the writes of one repair, for each release and class. The test checks that it does.
var mostWrites = map[string]map[string]int{
	oldestRelease: {csi.ClassPinnedEBS: 17, releasable: 10},
	latestRelease: {csi.ClassPinnedEBS: 17, releasable: 12, cache: 12},
}

var flags = []string{
	"--leader-elect=false", "--node-gone-grace=200ms", "--release-grace=400ms", "--strip-selected-node=false",
	"--max-concurrent-repairs=100", "--max-repairs-per-hour=1000", "--kube-client-qps=1000",
}

// There is a database for each number of writes, so that the kill finds one repair at every step.
func TestRepairsThatTheReleaseWasKilledInAreFinished(t *testing.T) {
	for commit := range mostWrites {
		t.Run(commit[:7], func(t *testing.T) { takeOverRepairs(t, commit) })
	}
}

func takeOverRepairs(t *testing.T, commit string) {
	program, manifest := buildRelease(t, commit)
	ctx, l := t.Context(), lab.New(t, lab.Options{})
	lab.Must(t, l.Apply(ctx, manifest))
	databases := strandDatabases(t, l, mostWrites[commit])

	proxy := l.Proxy(t)
	for _, db := range databases {
		proxy.Add(db.limitWrites())
	}
	released := l.Run(t, lab.UnmoorOptions{Program: program, Proxy: proxy, NoWebhook: true, Flags: flags})
	for _, db := range databases {
		lab.Eventually(t, db.name+" has had its writes, or its whole repair", func() error {
			if db.cutOff.Load() {
				return nil
			}
			return db.repaired(ctx)
		})
	}
	released.Kill()
	checkCaughtMidway(t, databases, mostWrites[commit])

	lab.Must(t, l.Install(ctx))
	l.Run(t, lab.UnmoorOptions{NoWebhook: true, Flags: flags})
	for _, db := range databases {
		lab.Eventually(t, db.name+" is repaired", func() error { return db.repaired(ctx) })
	}
	lab.Eventually(t, "no repair is open", func() error { return l.RepairsFinished(ctx) })
	if destroyed := l.Storage.Destroyed(); len(destroyed) > 0 {
		t.Errorf("disks were destroyed: %v", destroyed)
	}
}

func strandDatabases(t *testing.T, l *lab.Lab, mostWrites map[string]int) (databases []*database) {
	t.Helper()
	ctx := t.Context()
	for name, value := range map[string]string{releasable: pins.Release, cache: pins.Recreate} {
		class := csi.Class(name, csi.ClassLocal)
		class.Annotations = map[string]string{pins.OnNodeLoss: value}
		l.Create(t, class)
	}
	lab.Must(t, l.Kubelets.AddNode(ctx, lab.Machine(lostNode, zone)))
	namespace := l.NewNamespace(t)
	for class, most := range mostWrites {
		for writes := 1; writes <= most; writes++ {
			databases = append(databases, &database{name: fmt.Sprintf("%s-after-%02d", class, writes), class: class, writes: int64(writes)})
		}
	}
	// A write that is repeated shifts the count, so the worst moments do not rest on it.
	var claimDeleted atomic.Bool
	databases = append(databases,
		&database{name: "without-volume", class: csi.ClassPinnedEBS, writes: math.MaxInt64, stopAt: func(request apiproxy.Request) bool {
			return request.Verb == "create" && request.Resource == "persistentvolumes"
		}},
		&database{name: "without-claim", class: releasable, writes: math.MaxInt64, stopAt: func(request apiproxy.Request) bool {
			return claimDeleted.Swap(request.Verb == "delete" && request.Resource == "persistentvolumeclaims")
		}})
	for _, db := range databases {
		db.Lab, db.namespace = l, namespace
		if db.class == releasable {
			l.Create(t, objects.Claim(namespace, "data-"+db.name+"-1", releasable))
		}
		l.Create(t, db.set())
	}
	for _, db := range databases {
		lab.Eventually(t, db.name+" runs", func() error { return db.running(ctx) })
		db.original = l.AwaitBound(t, namespace, db.claim())
	}
	merge := func(patch string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(patch)) }
	lab.Must(t, errors.Join(l.Kubelets.AddNode(ctx, lab.Machine("survivor", zone)),
		l.Client.Patch(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: lostNode}}, merge(`{"spec":{"unschedulable":true}}`))))
	withPeer := slices.DeleteFunc(slices.Clone(databases), func(db *database) bool { return db.class != releasable })
	for _, db := range withPeer {
		lab.Must(t, l.Client.Patch(ctx, db.set(), merge(`{"spec":{"replicas":2}}`)))
	}
	for _, db := range withPeer {
		lab.Eventually(t, db.name+" has a peer", func() error { return l.PodRunning(ctx, namespace, db.name+"-1") })
	}
	lab.Must(t, l.Kubelets.RemoveNode(ctx, lostNode))
	return databases
}

// checkCaughtMidway fails unless the kill came at the worst moment of each kind of repair, and after its last write.
func checkCaughtMidway(t *testing.T, databases []*database, mostWrites map[string]int) {
	t.Helper()
	ctx := t.Context()
	for _, want := range []struct {
		what, class string
		holds       func(*database) bool
	}{
		{"a replacement whose PV exists only in its VolumeRepair", csi.ClassPinnedEBS, func(db *database) bool { return db.open(ctx) && db.volumeIsGone(ctx) }},
		{"a replacement with all its writes", csi.ClassPinnedEBS, func(db *database) bool { return !db.cutOff.Load() }},
		{"a release whose claim is deleted", releasable, func(db *database) bool { return db.open(ctx) && db.claimIsDeleted(ctx) }},
		{"a release with all its writes", releasable, func(db *database) bool { return !db.cutOff.Load() }},
		{"a recreation whose claim is deleted", cache, func(db *database) bool { return db.open(ctx) && db.claimIsDeleted(ctx) }},
		{"a recreation with all its writes", cache, func(db *database) bool { return !db.cutOff.Load() }},
	} {
		if mostWrites[want.class] > 0 && !slices.ContainsFunc(databases, func(db *database) bool { return db.class == want.class && want.holds(db) }) {
			t.Fatalf("the kill did not find %s", want.what)
		}
	}
	for _, db := range databases {
		record, err := db.record(ctx)
		lab.Must(t, err)
		db.journal = record.UID
		t.Logf("%s: state %q, committed %t", db.name, record.Status.State, record.Status.Committed)
	}
}
