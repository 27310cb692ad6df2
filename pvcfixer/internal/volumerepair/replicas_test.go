package volumerepair

import (
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/test/lab/objects"
)

func TestAReleaseDoesNotWaitForOneThatWaitsForIt(t *testing.T) {
	kruise := api.PodOwner{Group: "apps.kruise.io", Kind: "StatefulSet", Name: "db"}
	postgres := api.PodOwner{Group: "postgresql.cnpg.io", Kind: "Cluster", Name: "db"}
	// The release of db-2 is open.
	for _, test := range []struct {
		name   string
		next   pins.Successor
		others []client.Object
		goes   bool
	}{
		{"an earlier replica", pins.Successor{Owner: kruise, Pod: "db-1", Ordinal: 1}, nil, true},
		{"a later replica", pins.Successor{Owner: kruise, Pod: "db-3", Ordinal: 3}, nil, false},
		{"an earlier replica, while the other refills", pins.Successor{Owner: kruise, Pod: "db-1", Ordinal: 1}, []client.Object{objects.Pod("", "db-2", objects.OnNode("n"))}, false},
		{"a broker", pins.Successor{Owner: api.PodOwner{Kind: "StrimziPodSet", Name: "db"}, Pod: "db-1", Ordinal: 1}, nil, false},
		{"an instance, once the other's claims are gone", pins.Successor{Owner: postgres, Pod: "db-3", Ordinal: 3, DeletePod: true}, nil, true},
		{"an instance, while the other has a claim", pins.Successor{Owner: postgres, Pod: "db-3", Ordinal: 3, DeletePod: true}, []client.Object{objects.Claim("", "db-2-wal", "")}, false},
	} {
		open := recordOf("open", api.RepairRunning, waitReplica, "", 0)
		open.Spec.Owner, open.Spec.Pod, open.Spec.InstanceClaims = test.next.Owner, "db-2", []string{"db-2", "db-2-wal"}
		view := cluster.NewView(append(test.others, open)...)
		b, claim := newBudget(recovery.Limits{Concurrent: 5, PerHour: 5}), cluster.Key{Name: "next"}
		b.plan(view.Repairs, []request{{claim: claim, owner: open.Spec.Owner, pod: test.next.Pod, awaited: awaited(view, "", &test.next)}}, now)
		if wait := b.answer(claim); (wait == nil) != test.goes {
			t.Errorf("%s waits for %v", test.name, wait)
		}
	}
}
