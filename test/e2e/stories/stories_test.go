package stories

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
)

// alsoWithScaler are stories of the default install in which a scaler could buy a node that helps nobody.
var alsoWithScaler = map[string]Story{
	"aws": {Name: "nfs-with-scaler", stuck: 1, stage: pinnedNFS.stage, outcome: pinnedNFS.outcome},
	"azure": {
		Name: "local-with-scaler", stuck: 1, stage: lostLocal.stage, operate: lostLocal.operate,
		outcome: func(ctx context.Context, s *Scene) (string, error) {
			_, err := s.grewOnce(s.Name, 0, 1)
			how, errVolume := lostLocal.outcome(ctx, s)
			return how, errors.Join(err, errVolume)
		},
	},
}

// counted are the actions that each part has to take on each cloud.
var counted = map[string][]pins.Action{
	"default on aws":   {pins.StripSelectedNode, pins.RewriteAffinity, pins.ReleaseClaim, pins.TaintOutOfService},
	"default on azure": {pins.DetachVolume, pins.RecreateClaim},
	"scaler on aws":    {pins.StripSelectedNode, pins.RewriteAffinity},
	"scaler on azure":  {pins.StripSelectedNode, pins.ReleaseClaim},
}

func TestStories(t *testing.T) {
	t.Parallel()
	for _, cloud := range Clouds {
		t.Run(cloud, func(t *testing.T) {
			t.Parallel()
			cluster, err := Start(t.Context(), cloud)
			lab.Must(t, err)
			t.Cleanup(cluster.Stop)
			for _, part := range Parts {
				if part.needsCloud {
					part.Stories = map[string][]Story{cloud: append(slices.Clone(part.Stories[cloud]), alsoWithScaler[cloud])}
				}
				if len(part.Stories[cloud]) > 0 {
					t.Run(part.Name, func(t *testing.T) { play(t, cluster, part) })
				}
			}
			// This cloud has the fewer parts, and so the time.
			if cloud == "aws" {
				t.Run("shop", func(t *testing.T) { playShop(t, cluster) })
			}
		})
	}
}

func play(t *testing.T, cluster *Cluster, part Part) {
	ctx := t.Context()
	scenes, err := cluster.Stage(ctx, part)
	lab.Must(t, err)
	lab.Must(t, Each(scenes, func(scene *Scene) error { return scene.StaysStuck(ctx, 5*time.Second) }))

	unmoor := cluster.Lab.Run(t, cluster.Unmoor(part))
	for _, scene := range scenes {
		t.Run(scene.Name, func(t *testing.T) {
			_, err := scene.Operate(ctx)
			lab.Must(t, err)
			lab.Must(t, scene.AwaitRunning(ctx))
		})
	}
	// A second, needless purchase would come a few passes after the first.
	lab.Consistently(t, 3*time.Second, "every story ended as it should", func() error {
		return Each(scenes, func(scene *Scene) error {
			_, err := scene.Outcome(ctx)
			return err
		})
	})
	for _, action := range counted[part.Name+" on "+cluster.Cloud.Name()] {
		awaitCounted(t, unmoor, action)
	}
	lab.Eventually(t, "every repair is finished", func() error { return cluster.Lab.RepairsFinished(ctx) })
	for _, scene := range scenes {
		awaitGivenUp(t, unmoor, scene)
	}
	lab.Must(t, unmoor.Terminate(ctx))
}

// playShop is how the demo begins and ends: the loss goes as `unmoor check` has said.
func playShop(t *testing.T, cluster *Cluster) {
	ctx := t.Context()
	says := func(pattern string, args ...string) {
		out, err := cluster.Lab.Command(ctx, args...)
		if err != nil || !regexp.MustCompile(pattern).MatchString(strings.Join(strings.Fields(out), " ")) {
			t.Errorf("%v: want %s in:\n%s", err, pattern, out)
		}
	}
	lab.Must(t, cluster.Lab.Install(ctx))
	cluster.Lab.Run(t, cluster.Unmoor(Part{}))
	shop, err := cluster.OpenShop(ctx)
	lab.Must(t, err)
	says("shop/ledger: NeedsPerson.*"+strings.Join(ShopFix, " ")+".*Recovers.*shop/db", "check", "--lose=node/"+shop.LostNode())
	lab.Must(t, shop.LoseShop(ctx))
	says("LocalDataLost.*db-0 runs again.*as a person asked.*ledger-0 runs again.*unmoor restore "+shop.volume.Name, "outages", shop.LostNode())
}

func awaitCounted(t *testing.T, unmoor *lab.Unmoor, action pins.Action) {
	t.Helper()
	lab.Eventually(t, string(action)+" is counted", func() error {
		metrics, err := unmoor.Metrics(t.Context())
		if err == nil && metrics.Sum("unmoor_repairs_total", "action="+string(action), "result=success") == 0 {
			err = fmt.Errorf("the counters are %v", metrics.Select("unmoor_repairs_total"))
		}
		return err
	})
}

// awaitGivenUp checks that the metric and the timeline name the story's old volume if, and only if, that was kept.
func awaitGivenUp(t *testing.T, unmoor *lab.Unmoor, scene *Scene) {
	t.Helper()
	var want []string
	if scene.volume != nil && scene.volume.Labels[pins.KeptLabel] != "" {
		want = []string{"unmoor restore " + scene.volume.Name}
	}
	lab.Eventually(t, fmt.Sprint(scene.Name, " is told with the commands ", want), func() error {
		metrics, err := unmoor.Metrics(t.Context())
		var got []string
		for _, series := range metrics.Select("unmoor_data_given_up", "claim_namespace="+scene.Name) {
			got = append(got, string(series.Metric["command"]))
		}
		if err != nil || !slices.Equal(got, want) {
			return errors.Join(err, fmt.Errorf("the metric has %q", got))
		}
		if want == nil {
			return nil
		}
		timeline, err := scene.Lab.Command(t.Context(), "outages", scene.LostNode())
		if err == nil && !strings.Contains(timeline, want[0]) {
			err = errors.New(timeline)
		}
		return err
	})
}
