package fix

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/terminal"
	"unmoor.io/unmoor/test/lab/objects"
)

// Volume log starts with no annotation, and volume data with a standing recreate.
func TestTakeBack(t *testing.T) {
	const asBefore = "data=recreate/recreate log=/"
	deleteLog := func(live client.Client) error { return live.Delete(t.Context(), objects.Claim("apps", "log", "")) }
	editLog := func(change func(*corev1.PersistentVolume)) func(client.Client) error {
		return func(live client.Client) error {
			volume := &corev1.PersistentVolume{}
			err := live.Get(t.Context(), client.ObjectKey{Name: "log"}, volume)
			change(volume)
			return errors.Join(err, live.Update(t.Context(), volume))
		}
	}
	for _, test := range []struct {
		name, value string
		finished    bool
		// before happens before the decisions are taken back, and during at the first write of that.
		before, during func(client.Client) error
		want, fails    string
	}{
		{name: "unused", value: pins.Release, want: asBefore},
		{name: "the standing value", value: pins.Recreate, want: asBefore},
		{name: "half a replica is gone", value: pins.Release, before: deleteLog, want: "data=release/ log=release/"},
		{name: "it goes meanwhile", value: pins.Release, during: deleteLog, want: "data=release/ log=release/"},
		{name: "the pod runs on the other half", value: pins.Release, finished: true, before: deleteLog, want: "data=recreate/recreate log=release/"},
		{name: "someone else's value", value: pins.Release, want: "data=recreate/recreate log=ignore/",
			before: editLog(func(volume *corev1.PersistentVolume) { volume.Annotations[pins.OnNodeLoss] = pins.Ignore })},
		{name: "one pin is dropped", value: pins.Unpin, want: "data=recreate/recreate log=unpin/",
			before: editLog(func(volume *corev1.PersistentVolume) { volume.Spec.NodeAffinity = nil })},
		{name: "a write fails", value: pins.Release, during: func(client.Client) error { return errors.New("refused") }, want: "data=release/ log=/",
			fails: "kubectl annotate pv data --overwrite unmoor.io/on-node-loss=recreate unmoor.io/on-node-loss-seen=recreate"},
	} {
		t.Run(test.name, func(t *testing.T) {
			must := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			live := fake.NewClientBuilder().Build()
			d := &decisions{client: live, steps: terminal.NewSteps(io.Discard), made: map[string]decision{}}
			for _, name := range []string{"data", "log"} {
				claim := objects.Claim("apps", name, "class")
				claim.Spec.VolumeName = name
				volume := objects.Volume(name, local, claim, objects.Term(objects.In(corev1.LabelHostname, "gone")))
				if name == "data" {
					volume.Annotations[pins.OnNodeLoss], volume.Annotations[pins.SeenWhileWell] = pins.Recreate, pins.Recreate
				}
				must(errors.Join(live.Create(t.Context(), claim), live.Create(t.Context(), volume), d.make(t.Context(), volume, test.value)))
			}
			if test.before != nil {
				must(test.before(live))
			}
			d.client = interceptor.NewClient(live, interceptor.Funcs{
				Patch: func(ctx context.Context, _ client.WithWatch, object client.Object, patch client.Patch, _ ...client.PatchOption) error {
					if during := test.during; during != nil {
						test.during = nil
						if err := during(live); err != nil {
							return err
						}
					}
					return errors.Join(ctx.Err(), live.Patch(ctx, object, patch))
				},
			})
			interrupted, cancel := context.WithCancel(t.Context())
			cancel()
			if err := d.takeBack(interrupted, !test.finished); (err == nil) != (test.fails == "") || err != nil && !strings.Contains(err.Error(), test.fails) {
				t.Errorf("got %v, want %q", err, test.fails)
			}
			var volumes corev1.PersistentVolumeList
			must(live.List(t.Context(), &volumes))
			var got []string
			for _, volume := range volumes.Items {
				got = append(got, volume.Name+"="+volume.Annotations[pins.OnNodeLoss]+"/"+volume.Annotations[pins.SeenWhileWell])
			}
			if strings.Join(got, " ") != test.want {
				t.Errorf("got %s, want %s", got, test.want)
			}
		})
	}
}
