package findings

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/decide/findings"
	"unmoor.io/unmoor/internal/decide/leader"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/objects"
)

// repairs each stage findings and follow the advice, where no controller runs that would get there first.
// They run at once, so one that affects the whole cluster is a step of its own in TestAdviceWorks.
var repairs = map[string]func(scene){
	"two wiped claims": fixAloneReplacesBothWipedClaims,
	"local data, given up and restored": func(s scene) {
		node := s.node("first", "a")
		shared.Create(s.t, objects.StatefulSet(s.pod("db"), 1, csi.ClassLocal))
		pod := s.await("the pod runs", running)
		old := shared.AwaitBound(s.t, s.namespace, claimOf(pod))
		s.node("spare", "a")
		s.remove(node)
		s.await("its successor is refused", unschedulable)
		s.follow(pins.ReasonLocalData, "--give-up-data")
		s.awaitFreed(pod)
		s.node("first", "a")
		s.follow("KeptNodeReturned", "unmoor restore")
		if s.awaitOn("db", node); shared.AwaitBound(s.t, s.namespace, claimOf(pod)).Name != old.Name {
			s.t.Errorf("the claim does not have volume %s back", old.Name)
		}
	},
	"a node that is back with its taint": func(s scene) {
		node, everywhere := s.node("first", "a"), scene{t: s.t}
		lab.Must(s.t, shared.Taint(s.t.Context(), node, nodestate.OutOfService))
		lab.Eventually(s.t, "explain names the node", func() error {
			for _, found := range everywhere.advice("StillOutOfService") {
				if strings.Contains(found.Command, node) {
					follow(s.t, found.Command)
					return nil
				}
			}
			return errors.New("it does not")
		})
		shared.Create(s.t, s.pod("db"))
		s.awaitOn("db", node)
	},
	"a share whose pin is its only fence": func(s scene) {
		pod := s.pinnedToDeletedNode(csi.NFS, corev1.LabelHostname, func(*corev1.PersistentVolume, *corev1.PersistentVolumeClaim) {})
		s.follow(pins.ReasonPinIsOnlyFence, "unmoor fix")
		s.awaitFreed(pod)
	},
	"a pin that came back": func(s scene) {
		pod := s.pinnedToDeletedNode(csi.NFS, corev1.LabelHostname, func(volume *corev1.PersistentVolume, _ *corev1.PersistentVolumeClaim) {
			volume.Annotations = map[string]string{pins.OnNodeLoss: pins.Unpin, pins.RemovedAffinity: pins.EncodeAffinity(volume.Spec.NodeAffinity)}
		})
		s.follow(pins.ReasonPinReturned, "kubectl annotate")
		s.follow("AwaitsRepair", "unmoor fix")
		s.awaitFreed(pod)
	},
	"a node that lost its label": func(s scene) {
		s.node("gone", "a")
		pod := s.pinnedToDeletedNode(csi.Local, "disk", func(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) {
			volume.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/mnt/disk"}}
			volume.Spec.NodeAffinity = objects.Affinity(objects.Term(objects.In("disk", "d1")))
			claim.Annotations = map[string]string{pins.SelectedNode: s.namespace + "-gone"}
		})
		s.follow(pins.ReasonPinMismatch, "kubectl label node")
		s.awaitFreed(pod)
	},
	"a Scylla member": func(s scene) {
		service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "db"}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 9042}}}}
		shared.Create(s.t, service)
		s.pinnedToDeletedNode(csi.Local, corev1.LabelHostname, func(_ *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) {
			claim.Labels = map[string]string{"scylla/cluster": "db"}
		})
		s.follow(pins.ReasonLocalData, "kubectl label service")
		// The rest is up to the operator.
		lab.Must(s.t, shared.Refresh(s.t.Context(), service))
		if value, labelled := service.Labels["scylla/replace"]; !labelled || value != "" {
			s.t.Errorf("the Service has the labels %v", service.Labels)
		}
	},
	"a Released volume of a deleted node": func(s scene) {
		volume := objects.Volume(s.namespace, "", objects.Claim(s.namespace, "data", ""), objects.Term(objects.In(corev1.LabelHostname, s.namespace+"-gone")))
		volume.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/mnt/disk"}}
		volume.Spec.PersistentVolumeReclaimPolicy, volume.Spec.ClaimRef.UID = corev1.PersistentVolumeReclaimRetain, "a-deleted-claim"
		s.node("first", "a")
		shared.Create(s.t, volume)
		s.follow("ReleasedOnGoneNode", "kubectl delete pv")
		s.awaitNo("ReleasedOnGoneNode")
	},
	"a misspelled annotation": func(s scene) {
		claim := objects.Claim(s.namespace, "data", csi.ClassEBS)
		claim.Annotations = map[string]string{pins.OnNodeLoss + "s": pins.Ignore}
		s.node("first", "a")
		shared.Create(s.t, claim)
		s.follow(findings.ReasonNoEffect, "kubectl edit")
		s.awaitNo(findings.ReasonNoEffect)
	},
}

// undecodable runs alone, since its record stops every unmoor fix in the cluster.
func undecodable(t *testing.T) {
	s, everywhere := newScene(t), scene{t: t}
	pod := s.pinnedToDeletedNode(csi.NFS, corev1.LabelHostname, func(*corev1.PersistentVolume, *corev1.PersistentVolumeClaim) {})
	fix := s.command(pins.ReasonPinIsOnlyFence, "unmoor fix")
	lab.Must(t, shared.Apply(t.Context(), []byte(`{"apiVersion":"unmoor.io/v1alpha1","kind":"VolumeRepair","metadata":{"name":"bad"},
		"spec":{"action":"RewriteAffinity","claim":{"namespace":"a","name":"b","uid":"c"},"volume":{"spec":{"capacity":{"storage":"10GB"}}}}}`)))
	refused(t, fix+" --yes", "nothing was changed: VolumeRepair bad cannot be decoded")

	everywhere.follow("Undecodable", "kubectl edit")
	everywhere.awaitNo("Undecodable")
	run(t, "kubectl delete volumerepair bad")
	follow(t, fix)
	s.awaitFreed(pod)
}

func mostNodesGone(t *testing.T) {
	s := newScene(t)
	s.halt(s.node("first", "a"))
	s.follow(pins.HoldMostNodesGone, "kubectl get")
	s.node("first", "a")
}

func notRunning(t *testing.T) {
	replica := objects.Pod(leader.DefaultNamespace, "replica", objects.Selecting("scene", "none"))
	replica.Labels[leader.NameLabel] = "unmoor"
	replica.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false), RunAsNonRoot: new(true), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	shared.Create(t, replica)
	if out := (scene{t: t}).follow("NotRunning", "kubectl describe"); !strings.Contains(out, "scene=none") {
		t.Errorf("the pod is not shown:\n%s", out)
	}
	lab.Must(t, shared.Client.Delete(t.Context(), replica))
}

func paused(t *testing.T) {
	s := scene{t: t}
	s.patch(objects.Namespace(leader.DefaultNamespace), `{"metadata":{"annotations":{%q:"true"}}}`, pins.PausedAnnotation)
	s.follow(pins.HoldPaused, "kubectl annotate")
	s.awaitNo(pins.HoldPaused)
}

// pinnedToDeletedNode is a pod whose volume asks, by the label, for the scene's node "gone".
func (s scene) pinnedToDeletedNode(driver, label string, change func(*corev1.PersistentVolume, *corev1.PersistentVolumeClaim)) *corev1.Pod {
	s.node("first", "a")
	claim := objects.Claim(s.namespace, "data", "")
	volume := objects.Volume(s.namespace, driver, claim, objects.Term(objects.In(label, s.namespace+"-gone")))
	claim.Spec.VolumeName = volume.Name
	change(volume, claim)
	shared.Create(s.t, volume, claim)
	shared.AwaitBound(s.t, s.namespace, claim.Name)
	return s.refusedPod()
}

// remove deletes a Node, and does the garbage collector's work at once.
func (s scene) remove(node string) {
	lab.Must(s.t, shared.Kubelets.RemoveNode(s.t.Context(), node))
	run(s.t, "kubectl delete pods --force -n "+s.namespace+" --field-selector spec.nodeName="+node)
}

// advice has the findings of the scene, or without a namespace of all, and the notices.
func (s scene) advice(reason string) []finding {
	var answer struct{ Findings, Notices []finding }
	lab.Must(s.t, json.Unmarshal(run(s.t, "unmoor explain -o json --namespace="+s.namespace), &answer))
	return slices.DeleteFunc(append(answer.Findings, answer.Notices...), func(found finding) bool { return found.Reason != reason })
}

// follow runs the command of the finding with that reason, which must have the words.
func (s scene) follow(reason, words string) string {
	s.t.Helper()
	return follow(s.t, s.command(reason, words))
}

func (s scene) command(reason, words string) string {
	s.t.Helper()
	var found []finding
	lab.Eventually(s.t, "explain gives the reason "+reason, func() error {
		if found = s.advice(reason); len(found) == 0 {
			return fmt.Errorf("it says:\n%s", run(s.t, "unmoor explain --namespace="+s.namespace))
		}
		return nil
	})
	if !strings.Contains(found[0].Command, words) {
		s.t.Fatalf("want a command with %q: %+v", words, found[0])
	}
	return found[0].Command
}

func (s scene) awaitNo(reason string) {
	s.t.Helper()
	lab.Eventually(s.t, "explain no longer gives the reason "+reason, func() error {
		if found := s.advice(reason); len(found) > 0 {
			return fmt.Errorf("%+v", found)
		}
		return nil
	})
}
