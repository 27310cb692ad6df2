package fix_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/manifests"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/binaries"
	"unmoor.io/unmoor/test/lab/child"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/objects"
	"unmoor.io/unmoor/test/lab/operators"
)

func TestWithNothingInstalled(t *testing.T) {
	r := newRig(t)
	volume, other := r.statefulSet("db", csi.ClassPinnedNFS), r.statefulSet("other", csi.ClassPinnedNFS)
	r.succeeds(r.fix("db-0"), "nothing to repair")
	r.loseNode()
	r.awaitStuck("db")
	r.refuses(r.fix("db-0", "--yes"), "second node from writing", "pass --unpin")
	command := r.fix("db-0", "--unpin", "--yes")
	r.withOlderCRD(func() { r.refuses(command, "from an older release") })
	r.refuses(r.fix("typo", "--yes"), "no unfinished pod typo")
	r.refuses(r.fix("db-0", "--unpin"), "Install the CustomResourceDefinition volumerepairs", "Install the CustomResourceDefinition nodeoutages", "RewriteAffinity", "Cluster: context lab, at "+r.proxy.URL(), "Pass --yes")

	// The first run dies with the CRD just made, and the second is interrupted while the volume's object is missing.
	r.interruptAt("create customresourcedefinitions", os.Kill, command)
	r.interruptAt("delete persistentvolumes", os.Interrupt, command, "delete the PersistentVolume object (the disk stays)", "create the PersistentVolume object again", "Run the same command again")
	r.succeeds(command, "running")
	r.wantMoved("db", volume)
	if volume.Spec.NodeAffinity != nil || volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete {
		t.Errorf("the volume has %+v", volume.Spec)
	}
	for _, write := range r.writes() {
		if strings.Contains(write.String(), other.Name) || strings.Contains(write.Name, "other") {
			t.Errorf("it touched another pod's claim: %s", write)
		}
	}
	r.helm("install", "unmoor", "../../../manifests/chart", "--namespace="+lab.Namespace, "--dry-run=server")
}

// withOlderCRD installs a CRD that lacks a field, for as long as the function runs.
func (r *rig) withOlderCRD(do func()) {
	r.Helper()
	r.must(shared.Apply(r.Context(), bytes.Replace(manifests.VolumeRepairCRD, []byte("newClaim:"), []byte("other:"), 1)))
	do()
	crd := &metav1.PartialObjectMetadata{
		TypeMeta: metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"}, ObjectMeta: metav1.ObjectMeta{Name: "volumerepairs.unmoor.io"},
	}
	r.must(shared.Client.Delete(r.Context(), crd.DeepCopy()))
	lab.Eventually(r, "the CRD is gone", func() error {
		if err := shared.Refresh(r.Context(), crd); !apierrors.IsNotFound(err) {
			return errors.Join(err, errors.New("it is not"))
		}
		return nil
	})
}

// interruptAt signals a command just after a write.
func (r *rig) interruptAt(write string, signal os.Signal, arguments []string, phrases ...string) {
	r.Helper()
	send := make(chan func(os.Signal), 1)
	defer r.proxy.Add(apiproxy.Hook{After: func(request apiproxy.Request, _ int) apiproxy.Fault {
		if isChange(request) && strings.HasPrefix(request.String(), write) {
			if to, first := <-send; first {
				to(signal)
			}
		}
		return apiproxy.Fault{}
	}})()
	process := r.start(arguments...)
	send <- process.Signal
	close(send)
	r.ends(process, false, phrases...)
}

func (r *rig) helm(arguments ...string) {
	r.Helper()
	helm, err := binaries.Find("helm")
	r.must(err)
	command := exec.CommandContext(r.Context(), helm, append(arguments, "--kubeconfig="+shared.Kubeconfig)...)
	command.Env = []string{"HOME=" + r.TempDir()}
	if out, err := command.CombinedOutput(); err != nil {
		r.Fatalf("helm %v: %v: %.2000s", arguments, err, out)
	}
}

func TestBesideAController(t *testing.T) {
	r := newRig(t)
	r.must(shared.Install(t.Context(), "webhook.enabled=false"))
	defer func() { r.must(client.IgnoreNotFound(shared.Client.Delete(t.Context(), lease()))) }()
	volume := r.statefulSet("db", csi.ClassLocal)
	r.loseNode()
	r.awaitStuck("db")
	command := r.fix("db-0", "--give-up-data", "--yes")

	own := objects.Namespace(lab.Namespace)
	r.must(shared.Client.Patch(t.Context(), own, merge(`{"metadata":{"annotations":{"unmoor.io/paused":"true"}}}`)))
	r.refuses(command, "Unmoor is paused")
	r.must(shared.Client.Patch(t.Context(), own, merge(`{"metadata":{"annotations":null}}`)))

	controller := r.lead("--dry-run")
	r.refuses(command, "runs with --dry-run")
	r.must(controller.Terminate(t.Context()))
	controller = r.lead("--release-claims=false")
	r.refuses(command, "--release-claims=false", "will not make this repair")
	r.must(controller.Terminate(t.Context()))
	controller = r.lead("--repair-namespace-selector=team=other")
	r.refuses(command, "--repair-namespace-selector leaves namespace")
	r.must(controller.Terminate(t.Context()))

	crashed := newRig(t)
	controller = r.lead(fmt.Sprintf("--repair-namespace-selector=%s in (%s,%s)", corev1.LabelMetadataName, r.namespace, crashed.namespace))
	before := len(r.writes())
	r.succeeds(command, "running")
	r.wantMoved("db", volume)
	if writes := r.writes()[before:]; len(writes) != 1 || writes[0].String() != "patch persistentvolumes "+volume.Name {
		t.Errorf("fix should only have annotated the volume, and wrote %v", writes)
	}

	// A controller that was on the lost node leaves its Lease behind.
	controller.Kill()
	volume = crashed.statefulSet("db", csi.ClassPinnedNFS)
	crashed.must(shared.Client.Patch(t.Context(), volume, merge(`{"metadata":{"annotations":{"kubectl.kubernetes.io/last-applied-configuration":"{}"}}}`)))
	crashed.must(shared.Client.Patch(t.Context(), lease(), merge(`{"spec":{"leaseDurationSeconds":1}}`)))
	crashed.loseNode()
	crashed.awaitStuck("db")
	crashed.succeeds(crashed.sayOff("--yes"), "The controller has stopped", "is Succeeded", "In the volume's manifest, remove spec.nodeAffinity")
	crashed.wantMoved("db", volume)
}

func TestAnUnusedDecisionIsTakenBack(t *testing.T) {
	r := newRig(t)
	r.must(shared.Install(t.Context(), "webhook.enabled=false"))
	volume := r.statefulSet("db", csi.ClassLocal)
	r.loseNode()
	r.awaitStuck("db")
	controller := r.lead("--release-grace=1h")
	defer func() {
		r.must(errors.Join(controller.Terminate(t.Context()), shared.Client.Delete(t.Context(), lease())))
	}()
	decide := func(flags ...string) *child.Process {
		fix := r.start(r.fix("db-0", append(flags, "--give-up-data", "--yes")...)...)
		lab.Eventually(t, "the decision is on the volume", func() error { return r.hasDecision(volume, pins.Release, "") })
		return fix
	}
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP} {
		fix := decide()
		fix.Signal(signal)
		r.ends(fix, false, "Took back the decision")
		r.must(r.hasDecision(volume, "", ""))
	}
	r.ends(r.start(r.fix("db-0", "--give-up-data", "--yes", "--timeout=3s")...), false, "Took back the decision", "not done after 3s")
	r.must(r.hasDecision(volume, "", ""))

	fix := decide()
	r.add(r.old)
	r.ends(fix, true, "Took back the decision")
	r.must(r.hasDecision(volume, "", ""))
}

func (r *rig) hasDecision(volume *corev1.PersistentVolume, value, seen string) error {
	if now := r.read(volume).Annotations; now[pins.OnNodeLoss] != value || now[pins.SeenWhileWell] != seen {
		return fmt.Errorf("the volume has %v", now)
	}
	return nil
}

// lead returns once the controller holds the Lease.
func (r *rig) lead(flags ...string) *lab.Unmoor {
	r.Helper()
	controller := shared.Run(r, lab.UnmoorOptions{NoWebhook: true, Flags: append([]string{
		"--node-gone-grace=200ms", "--release-grace=200ms", "--repair-namespace-selector=" + corev1.LabelMetadataName + "=" + r.namespace,
	}, flags...)})
	lab.Eventually(r, "the controller leads", func() error {
		held := lease()
		if err := shared.Refresh(r.Context(), held); err != nil {
			return err
		}
		if _, published := recovery.Published(held); !published {
			return errors.New("nobody does")
		}
		return nil
	})
	return controller
}

func TestAStaleSelectedNode(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	shared.Create(t, objects.ClaimOn(r.namespace, "data", csi.ClassPerNode, "gone"), r.pod("web", objects.Mounting("data")))
	r.awaitStuck("web")
	r.succeeds(r.fix("pod/web", "--yes"), "StripSelectedNode", "remove the selected-node annotation", "Pod web is running")
}

// The pod's name changes on the way, and the command must still find its claim.
func TestADetachAndARewriteSurviveKills(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	volume := r.deployment("web", csi.ClassPinnedEBS)
	claim, pod := volume.Spec.ClaimRef.UID, r.awaitPod("web", r.old)
	r.add(r.next)
	r.deleteNode()
	r.survivesKills(r.fix(pod, "--yes"), "delete volumeattachments", "delete persistentvolumes", "create persistentvolumes")
	r.wantMoved("web", volume)
	if volume.Spec.ClaimRef.UID != claim || volume.Status.Phase != corev1.VolumeBound || !slices.Equal(shared.Storage.AttachedTo(volume), []string{r.next.NodeName}) {
		t.Errorf("the volume is %s to %v, and attached to %v", volume.Status.Phase, volume.Spec.ClaimRef, shared.Storage.AttachedTo(volume))
	}
}

func TestAnInstanceOfAnOperatorGoesWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.add(r.next)
	database := operators.Cluster{Kind: operators.CloudNativePG, Pod: r.pod("pg"), Class: csi.ClassLocal, Nodes: []string{r.old.NodeName, r.next.NodeName}}
	r.must(operators.Start(t.Context(), shared.Client, r.namespace).Add(t.Context(), database))
	r.awaitPod("pg", r.old)
	r.awaitPod("pg", r.next)
	data, wal := shared.AwaitBound(t, r.namespace, "pg-0"), shared.AwaitBound(t, r.namespace, "pg-0-wal")
	r.loseNode()
	r.succeeds(r.fix(r.awaitStuck("pg"), "--give-up-data", "--yes"), "has taken the place of pg-0")
	r.wantMoved("pg", data)
	r.wantMoved("pg", wal)
	r.wantKept(data, "pg-0")
	r.wantKept(wal, "pg-0-wal")
}

// This follows the steps that docs/behavior.md gives.
func TestAVolumeThatHelmOwns(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	upgrade := []string{"upgrade", "--install", "share", filepath.Join("testdata", "share"), "--namespace=" + r.namespace}
	r.helm(append(upgrade, "--set=node="+r.old.NodeName)...)
	shared.Create(t, objects.Deployment(r.pod("web", objects.Mounting("share")), 1))
	r.awaitPod("web", r.old)
	volume := shared.AwaitBound(t, r.namespace, "share")
	r.loseNode()
	pod := r.awaitStuck("web")

	r.refuses(r.fix(pod, "--yes"), "pass --unpin")
	r.succeeds(r.fix(pod, "--unpin", "--yes"), "In the volume's manifest")
	r.helm(append(upgrade, "--set=node=")...)
	r.helm(append(upgrade, "--set=node=,size=2Gi", "--force-conflicts")...)
	r.wantMoved("web", volume)
	if volume.Spec.NodeAffinity != nil || volume.Status.Phase != corev1.VolumeBound || volume.Annotations[pins.OnNodeLoss] != pins.Unpin || volume.Spec.Capacity.Storage().String() != "2Gi" {
		t.Errorf("after the upgrades the volume is %+v", volume)
	}
}
