package upgrade_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/decide/delegate"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/objects"
)

// The release is killed with a placeholder open, and with a claim stripped whose pod still waits.
// There is no autoscaler and at first no node, so both stay that way however slow the test is.
func TestARequestAndAStripThatTheReleaseWasKilledInAreFinished(t *testing.T) {
	program, _ := buildRelease(t, latestRelease)
	ctx, l := t.Context(), lab.New(t, lab.Options{
		Values: []string{"scaler.mode=delegate"}, ControllerManagerFlags: []string{"--pvclaimbinder-sync-period=1s"},
	})
	namespace := l.NewNamespace(t)
	// The pods are small, so that none preempts a placeholder, and only Unmoor deletes one.
	strand := func(name, zone string) (*corev1.Pod, *corev1.PersistentVolumeClaim) {
		pod, claim := objects.Pod(namespace, name, objects.Mounting(name)), objects.Claim(namespace, name, csi.ClassEBS)
		claim.Spec.VolumeName = name
		l.Create(t, objects.Volume(name, csi.EBS, claim, objects.Term(objects.In(corev1.LabelTopologyZone, zone))), claim)
		l.AwaitBound(t, namespace, name)
		l.Create(t, pod)
		return pod, claim
	}
	awaitPlaceholders := func(pod *corev1.Pod, want int) []corev1.Pod {
		var list corev1.PodList
		lab.Eventually(t, fmt.Sprintf("%s has %d placeholders", pod.Name, want), func() error {
			if err := l.Client.List(ctx, &list, client.MatchingLabels{delegate.PlaceholderLabel: string(pod.UID)}); err != nil || len(list.Items) != want {
				return errors.Join(err, fmt.Errorf("it has %d", len(list.Items)))
			}
			return nil
		})
		return list.Items
	}
	db, claim := strand("db", zone)
	record := func() string {
		lab.Must(t, l.Refresh(ctx, claim))
		return claim.Annotations[delegate.Annotation]
	}
	stale := objects.ClaimOn(namespace, "job", csi.ClassPerNode, lostNode)
	l.Create(t, stale, objects.Pod(namespace, "job", objects.Mounting(stale.Name)))
	awaitStamp := func(annotation string, after time.Time) {
		lab.Eventually(t, "the stale claim gets "+annotation, func() error {
			err := l.Refresh(ctx, stale)
			if at, _ := time.Parse(time.RFC3339, stale.Annotations[annotation]); !at.After(after) {
				return errors.Join(err, fmt.Errorf("it has %v", stale.Annotations))
			}
			return err
		})
	}

	flags := slices.Concat(flags, []string{"--strip-selected-node", "--scaler=delegate", "--companion-delay=2s"})
	released := l.Run(t, lab.UnmoorOptions{Program: program, NoWebhook: true, Flags: flags})
	placeholder, opened := awaitPlaceholders(db, 1)[0], record()
	awaitStamp(pins.RepairedAt, time.Time{})
	released.Kill()
	killed := time.Now()

	l.Run(t, lab.UnmoorOptions{NoWebhook: true, Flags: flags})
	awaitStamp(pins.NudgedAt, killed)
	// A later pod's placeholder shows that the open try has been decided on too.
	later, _ := strand("later", "us-east-1b")
	awaitPlaceholders(later, 1)
	if now := awaitPlaceholders(db, 1)[0]; now.UID != placeholder.UID || record() != opened {
		t.Fatalf("placeholder %s with the tries %s became %s with %s", placeholder.UID, opened, now.UID, record())
	}

	lab.Must(t, l.Kubelets.AddNode(ctx, lab.Machine("new", zone)))
	lab.Eventually(t, "both pods run", func() error {
		return errors.Join(l.PodRunning(ctx, namespace, db.Name), l.PodRunning(ctx, namespace, "job"))
	})
	awaitPlaceholders(db, 0)
	var tries []delegate.Try
	if err := json.Unmarshal([]byte(record()), &tries); err != nil || len(tries) != 1 {
		t.Errorf("the claim has the tries %s, want one (%v)", record(), err)
	}
}
