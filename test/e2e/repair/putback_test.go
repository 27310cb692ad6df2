package repair_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/objects"
)

// cordonSurvivor leaves a new claim no node.
func (r *rig) cordonSurvivor() {
	r.Helper()
	r.must(r.lab.Client.Patch(r.ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: r.survivor}}, merge(`{"spec":{"unschedulable":true}}`)))
}

func (r *rig) isNewAndUnbound(old *corev1.PersistentVolumeClaim) error {
	claim, err := r.claim(old.Name)
	if err == nil && (claim.UID == old.UID || claim.Spec.VolumeName != "") {
		err = fmt.Errorf("claim %s has UID %s and volume %q", claim.Name, claim.UID, claim.Spec.VolumeName)
	}
	return err
}

// The nodes return while the driver holds back the new claims' disks, so a provisioner is at work on each.
func TestEveryWriteOfAPutBack(t *testing.T) {
	const mostWrites = 6
	r := newRigOn(t, parallelLab(t))
	workloads := r.strandFor(append(slices.Repeat([]point{{class: classReleasable}}, mostWrites), slices.Repeat([]point{{class: classCache}}, mostWrites)...))
	var finishDisks []func()
	for _, w := range workloads {
		finish := r.lab.Storage.HoldCreateVolume(r.namespace, w.oldClaim.Name)
		finishDisks = append(finishDisks, finish)
		t.Cleanup(finish)
	}
	first := r.run("--strip-selected-node=false")
	for _, w := range workloads {
		r.eventually("the new claim waits for its disk", func() error {
			return errors.Join(r.isNewAndUnbound(w.oldClaim), r.selects(w.oldClaim.Name, r.survivor), w.retained())
		})
	}
	r.killAfterEachWrite(workloads, mostWrites, func() *lab.Unmoor {
		r.each(workloads, nodeReturns.happen)
		return first
	})
	// Each claim points at its kept volume by now, so a late disk must change nothing.
	for _, finish := range finishDisks {
		finish()
	}
	for _, w := range workloads {
		r.eventually(w.name+" runs on its old data", w.putBack)
	}
}

// In the second case a provisioner binds one claim after the other was pointed at its kept volume, and Unmoor is killed as it withdraws that one.
func TestAReplicaGetsAllItsVolumesBackOrNone(t *testing.T) {
	for name, provisionerWins := range map[string]bool{"all": false, "none": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			node := r.namespace + "-doomed"
			r.must(r.addNode(node))
			set := objects.StatefulSet(r.pod("db"), 1, classReleasable)
			set.Spec.VolumeClaimTemplates = append(set.Spec.VolumeClaimTemplates, *objects.Claim("", "wal", classReleasable))
			var claims []*workload
			for _, name := range []string{"data-db-0", "wal-db-0"} {
				w := &workload{rig: r, name: "db", node: node, class: classReleasable, owner: set, oldClaim: objects.ClaimOn(r.namespace, name, classReleasable, node)}
				r.lab.Create(t, w.oldClaim)
				w.original = r.lab.AwaitBound(t, r.namespace, name)
				claims = append(claims, w)
			}
			data, wal := claims[0], claims[1]
			r.lab.Create(t, set)
			r.eventually("the pod runs", data.running)
			r.cordonSurvivor()
			r.must(r.lab.Kubelets.RemoveNode(r.ctx, node))
			r.each(claims, (*workload).decide)
			process := r.run()
			r.eventually("both claims are new", func() error { return errors.Join(r.isNewAndUnbound(data.oldClaim), r.isNewAndUnbound(wal.oldClaim)) })

			defer r.lab.Storage.HoldCreateVolume(r.namespace, data.oldClaim.Name)()
			finishDisk := r.lab.Storage.HoldCreateVolume(r.namespace, wal.oldClaim.Name)
			if !provisionerWins {
				defer finishDisk()
				r.must(r.addNode(node))
				r.eventually("both are put back", func() error { return errors.Join(data.putBack(), wal.putBack()) })
				return
			}
			r.proxy.Add(apiproxy.Hook{Before: func(request apiproxy.Request) apiproxy.Fault {
				if request.Name == wal.oldClaim.Name && bytes.Contains(request.Body, []byte("volumeName")) {
					return unavailable
				}
				return apiproxy.Fault{}
			}})
			r.must(r.addNode(node))
			r.eventually("one claim is pointed back", func() error {
				if claim, err := r.claim(data.oldClaim.Name); err != nil || claim.Spec.VolumeName != data.original.Name {
					return errors.Join(err, errors.New("it is not"))
				}
				return nil
			})
			withdrawn := data.freezeAfter(2)
			r.annotate(wal.oldClaim.DeepCopy(), pins.SelectedNode, node)
			finishDisk()
			r.awaitTrap(withdrawn)
			process.Kill()
			withdrawn.lift()
			r.run()
			r.eventually("the claim is made once more", func() error { return r.isNewAndUnbound(data.oldClaim) })
			again, err := r.claim(data.oldClaim.Name)
			r.must(err)
			r.awaitEvent(again, "VolumeKept")
			r.eventually("both volumes stay kept", func() error { return errors.Join(data.retained(), wal.retained()) })
		})
	}
}
