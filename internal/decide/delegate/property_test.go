package delegate

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"unmoor.io/unmoor/internal/cluster"
)

// history is what happened in a world, kept apart from the annotations that the decisions go by.
type history struct {
	asks    map[types.UID]int
	askedAt []time.Time
	gaveUp  map[types.UID]bool
}

// Whatever the autoscaler, the cloud and people do, and whenever Unmoor crashes, the bounds hold and no placeholder is left.
func TestBoundsHoldInRandomClusters(t *testing.T) {
	var asks, exhausted int
	for seed := range uint64(20) {
		random, w := rand.New(rand.NewPCG(seed, 0)), newWorld()
		w.settings.PerHour = 4 + random.IntN(20)
		h := &history{asks: map[types.UID]int{}, gaveUp: map[types.UID]bool{}}
		var pods []stuck
		for range 100 {
			pods = disturb(random, w, pods)
			decisions, _ := w.pass(random.IntN(10) == 0)
			if err := h.check(w, pods, decisions); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
		w.pause(false)
		if first, second := w.decide(), w.decide(); !reflect.DeepEqual(first, second) {
			t.Fatalf("seed %d: one view gave %+v and %+v", seed, first, second)
		}
		w.settle()
		for hours := 0; hours < len(pods)*maxTries && len(w.placeholders()) > 0; hours++ {
			w.wait(time.Hour)
			w.settle()
		}
		if left := w.placeholders(); len(left) > 0 {
			t.Fatalf("seed %d: %s is left", seed, left[0].Name)
		}
		asks, exhausted = asks+len(h.askedAt), exhausted+len(h.gaveUp)
	}
	if asks < 100 || exhausted < 5 {
		t.Errorf("only %d tries and %d pods given up on, so the bounds were hardly tested", asks, exhausted)
	}
}

func disturb(random *rand.Rand, w *world, pods []stuck) []stuck {
	zone, pool := string(rune('a'+random.IntN(5))), []string{"main", "other"}[random.IntN(2)]
	switch roll := random.IntN(20); {
	case roll < 2 && len(pods) < 5:
		pods = append(pods, w.stuck(fmt.Sprint("db-", w.serial), zone))
	case roll < 3 && len(pods) > 0:
		w.remove(pods[0].Pod)
		pods = pods[1:]
	case roll < 5:
		w.fullNode(pool, zone)
	case roll < 6:
		w.pause(random.IntN(3) == 0)
	case roll < 7 && len(pods) > 0:
		w.say(pods[0].Pod, "TriggeredScaleUp")
	case roll < 12:
		w.refuse()
	case roll < 16:
		w.wait(time.Duration(random.IntN(600)) * time.Second)
	}
	return pods
}

func (h *history) check(w *world, pods []stuck, decisions Decisions) error {
	paused := w.settings.Paused(cluster.NewView(w.own))
	for _, decision := range decisions.Pods {
		switch uid := decision.Pod.UID; {
		case paused && decision.Record != "":
			return fmt.Errorf("wrote while paused: %+v", decision)
		case decision.Step == GiveUp:
			h.gaveUp[uid] = true
		case decision.Step == Ask:
			h.askedAt = append(h.askedAt, w.now)
			if h.asks[uid]++; h.asks[uid] > maxTries || h.gaveUp[uid] {
				return fmt.Errorf("try %d for %s, which was given up on: %t", h.asks[uid], decision.Pod, h.gaveUp[uid])
			}
		}
	}
	if recent := slices.DeleteFunc(slices.Clone(h.askedAt), func(at time.Time) bool { return w.now.Sub(at) >= time.Hour }); len(recent) > w.settings.PerHour {
		return fmt.Errorf("%d tries in an hour, with a limit of %d", len(recent), w.settings.PerHour)
	}
	served := map[string]bool{}
	for _, placeholder := range w.placeholders() {
		uid := placeholder.Labels[PlaceholderLabel]
		if paused || served[uid] || !slices.ContainsFunc(pods, func(pod stuck) bool { return string(pod.UID) == uid }) {
			return fmt.Errorf("%s has no purpose", placeholder.Name)
		}
		served[uid] = true
	}
	return checkNewPlaceholders(w, decisions)
}

// checkNewPlaceholders makes sure that none can go to a node that exists. Those are all full.
func checkNewPlaceholders(w *world, decisions Decisions) error {
	for _, decision := range decisions.Pods {
		for _, object := range w.objects {
			node, isNode := object.(*corev1.Node)
			if placeholder := decision.Placeholder; isNode && placeholder != nil && w.admits(placeholder, node) {
				return fmt.Errorf("%s admits the existing node %s", placeholder.Name, node.Name)
			}
		}
	}
	return nil
}
