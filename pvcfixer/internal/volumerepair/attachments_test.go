package volumerepair

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/decide/recovery"
)

func TestOnlyAttachmentsThatFailedSinceTheDeleteAreADeadlock(t *testing.T) {
	type attachments = []*storagev1.VolumeAttachment
	deleted := metav1.NewTime(time.Unix(1000, 0))
	failedAfter := func(delay time.Duration) *storagev1.VolumeAttachment {
		failure := &storagev1.VolumeError{Time: metav1.NewTime(deleted.Add(delay))}
		return &storagev1.VolumeAttachment{Status: storagev1.VolumeAttachmentStatus{AttachError: failure}}
	}
	refused, attached, detaching := failedAfter(time.Second), failedAfter(time.Second), failedAfter(time.Second)
	attached.Status.Attached, detaching.DeletionTimestamp = true, &deleted

	for name, c := range map[string]struct {
		attachments attachments
		waitsFor    string
	}{
		"refused":                           {attachments{refused}, ""},
		"all refused":                       {attachments{refused, refused}, ""},
		"none, so the attacher will let go": {nil, recovery.WaitFinalizer},
		"not tried yet":                     {attachments{{}, refused}, recovery.WaitFinalizer},
		"a retry may be under way":          {attachments{failedAfter(-time.Second)}, recovery.WaitFinalizer},
		"failed within the delete's second": {attachments{failedAfter(0)}, recovery.WaitFinalizer},
		"being detached":                    {attachments{refused, detaching}, recovery.WaitFinalizer},
		"attached elsewhere":                {attachments{refused, {}, attached}, recovery.WaitInUse},
	} {
		wait := attacherWait(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: &deleted}}, c.attachments)
		got := ""
		if wait != nil {
			got = wait.reason
		}
		if got != c.waitsFor {
			t.Errorf("%s: waits for %q, want %q", name, got, c.waitsFor)
		}
	}
}
