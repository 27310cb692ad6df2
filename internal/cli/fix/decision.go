package fix

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/kube/guarded"
	"unmoor.io/unmoor/internal/terminal"
)

// decisionTimeout bounds the writes that Ctrl-C must not cut short.
const decisionTimeout = 15 * time.Second

// decisions writes the person's decisions to the volumes, and takes back those that were not used.
// One left behind would be acted on by a controller, perhaps in another outage.
type decisions struct {
	client client.Client
	steps  *terminal.Steps
	made   map[string]decision
}

type decision struct {
	value string
	// before is the volume without the decision.
	before *corev1.PersistentVolume
}

// setDecision also removes the mark under which the same value would be only a policy.
func setDecision(volume *corev1.PersistentVolume, value string) {
	metav1.SetMetaDataAnnotation(&volume.ObjectMeta, pins.OnNodeLoss, value)
	delete(volume.Annotations, pins.SeenWhileWell)
	if value != pins.Unpin && pins.Zonal(volume) {
		volume.Annotations[pins.ZoneIsGone] = "true"
	}
}

func (d *decisions) make(ctx context.Context, volume *corev1.PersistentVolume, value string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// A request that was cut off could arrive after the decision has been looked for.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), decisionTimeout)
	defer cancel()
	err := guarded.Patch(ctx, d.client, volume, func(volume *corev1.PersistentVolume) { setDecision(volume, value) })
	// A write that failed otherwise may have been made.
	if _, again := d.made[volume.Name]; !again && !guarded.Outdated(err) {
		d.made[volume.Name] = decision{value, volume}
	}
	if err != nil {
		return fmt.Errorf("annotate volume %s: %w", volume.Name, err)
	}
	d.steps.Printf("Annotated volume %s with %s=%s.", volume.Name, pins.OnNodeLoss, value)
	return nil
}

// takeBack leaves the decisions that have been acted on. If the work is unfinished and one claim has
// been given up, it leaves those for the others too: half a replica is of no use.
func (d *decisions) takeBack(ctx context.Context, unfinished bool) (err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), decisionTimeout)
	defer cancel()
	names := slices.Sorted(maps.Keys(d.made))
	givesUp := func(name string) bool { return d.made[name].value != pins.Unpin }
	// A claim that cannot be read counts as present, so that its decision is removed.
	gone := func(name string) bool {
		claim, err := d.claimOf(ctx, name)
		return givesUp(name) && err == nil && claim == nil
	}
	tooLate := func() bool { return unfinished && slices.ContainsFunc(names, gone) }

	late := tooLate()
	for _, name := range names {
		if late && givesUp(name) || gone(name) {
			continue
		}
		if cause := d.undo(ctx, name); cause != nil {
			err = errors.Join(err, fmt.Errorf("your decision may still be on volume %s, where a controller would act on it: %w. Run: %s", name, cause, d.made[name].undoCommand()))
		}
	}
	// A controller may have been quicker.
	if late || tooLate() {
		d.steps.Printf("A claim of the pod has been deleted already, so your decision to give its data up stands.")
		for _, name := range names {
			if !late && givesUp(name) {
				err = errors.Join(err, d.redo(ctx, name))
			}
		}
	}
	return err
}

// claimOf returns nil if the volume's claim has been deleted.
func (d *decisions) claimOf(ctx context.Context, volume string) (*corev1.PersistentVolumeClaim, error) {
	claim, err := guarded.Get[corev1.PersistentVolumeClaim](ctx, d.client, cluster.ClaimOf(d.made[volume].before))
	if claim == nil || claim.DeletionTimestamp != nil || claim.Spec.VolumeName != volume {
		return nil, err
	}
	return claim, nil
}

func (d *decisions) undo(ctx context.Context, name string) error {
	made := d.made[name]
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		volume, err := guarded.Get[corev1.PersistentVolume](ctx, d.client, client.ObjectKey{Name: name})
		if err != nil || !made.unusedOn(volume) {
			return err
		}
		if err := guarded.Patch(ctx, d.client, volume, made.undo); err != nil {
			return err
		}
		d.steps.Printf("Took back the decision %s on volume %s.", made.value, name)
		return nil
	})
	if err != nil || made.value == pins.Unpin {
		return err
	}
	// A write to the claim defeats a delete that is on its way.
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		claim, err := d.claimOf(ctx, name)
		if claim == nil {
			return err
		}
		return client.IgnoreNotFound(guarded.Patch(ctx, d.client, claim, func(claim *corev1.PersistentVolumeClaim) {
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, pins.NudgedAt, time.Now().UTC().Format(time.RFC3339Nano))
		}))
	})
}

func (d *decisions) redo(ctx context.Context, name string) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		volume, err := guarded.Get[corev1.PersistentVolume](ctx, d.client, client.ObjectKey{Name: name})
		if volume == nil {
			return err
		}
		return d.make(ctx, volume, d.made[name].value)
	})
}

// unusedOn is false once someone has set another value, or the volume's replacement has passed its delete.
func (m decision) unusedOn(volume *corev1.PersistentVolume) bool {
	if volume == nil || volume.UID != m.before.UID || volume.Annotations[pins.OnNodeLoss] != m.value {
		return false
	}
	return m.value != pins.Unpin || volume.DeletionTimestamp == nil && equality.Semantic.DeepEqual(volume.Spec.NodeAffinity, m.before.Spec.NodeAffinity)
}

var decisionKeys = []string{pins.OnNodeLoss, pins.SeenWhileWell, pins.ZoneIsGone}

func (m decision) undo(volume *corev1.PersistentVolume) {
	for _, key := range decisionKeys {
		delete(volume.Annotations, key)
		if value, was := m.before.Annotations[key]; was {
			volume.Annotations[key] = value
		}
	}
}

func (m decision) undoCommand() string {
	words := []string{"kubectl", "annotate", "pv", m.before.Name, "--overwrite"}
	for _, key := range decisionKeys {
		if value, was := m.before.Annotations[key]; was {
			words = append(words, key+"="+value)
		} else if key != pins.ZoneIsGone || pins.Zonal(m.before) {
			words = append(words, key+"-")
		}
	}
	return terminal.Command(words...)
}
