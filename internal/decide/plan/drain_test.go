package plan

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestDrain(t *testing.T) {
	two := slices.Concat(aNode("a", "a"), aNode("b", "b"))
	named := func(name string) func(*corev1.Pod) { return func(p *corev1.Pod) { p.Name = name } }
	once := aDisk("data")
	once[0].(*corev1.PersistentVolumeClaim).Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod}
	// Each removal is NODE, which succeeds, or NODE: and why it fails.
	for _, c := range []struct {
		name     string
		removals []string
		cluster  []objects
	}{
		{"pods move, and then have to again", []string{"a", "a: does not exist", "b: pod apps/web-0 has nowhere to go"}, []objects{two, pods("web", 1, "3", on("a"))}},
		{"moved pods use up room", []string{"a", "b: room for its requests"}, []objects{
			two, aNode("c", "a"), pods("x", 1, "3", on("a")), pods("y", 1, "3", on("b"))}},
		{"a failure leaves no trace", []string{"a: room", "c"}, []objects{
			two, aNode("c", "a"), pods("x", 2, "2", on("a")), pods("y", 1, "1", on("b")), pods("z", 1, "3", on("c"))}},
		{"pending pods keep their room", []string{"a: room"}, []objects{two, pods("x", 1, "3", on("a")), pods("pending", 1, "3")}},
		{"but not those that the scheduler refuses", []string{"a"}, []objects{two, pods("x", 1, "3", on("a")), pods("pending", 1, "3", unschedulable(time.Hour))}},
		{"capacity on its way is no target", []string{"a: nowhere"}, []objects{aNode("a", "a"), aPool("p", "4", desired(2)), pods("x", 1, "1", on("a"))}},
		{"nor is a tainted node", []string{"a: taints"}, []objects{aNode("a", "a"), aNode("b", "a", taintedBy("leaving")), pods("x", 1, "1", on("a"))}},
		{"nothing is preempted", []string{"a: room"}, []objects{two, pods("x", 1, "1", on("a")), pods("y", 1, "4", on("b"), priority(-100))}},
		{"daemons and expendable pods need no place", []string{"a"}, []objects{
			aNode("a", "a"), pods("agent", 1, "1", on("a"), ownedBy("DaemonSet", "agent")), pods("y", 1, "1", on("a"), priority(-100))}},
		{"a disk keeps its zone", []string{"a: nowhere"}, []objects{two, pods("db", 1, "1", on("a"), mounting("data")), aDisk("data", in(zoneKey, "a"))}},
		{"a pod takes its own exclusive claim along", []string{"a"}, []objects{two, pods("db", 1, "1", on("a"), mounting("data")), once}},
		{"anti-affinity holds", []string{"a: anti-affinity"}, []objects{two, pods("x", 1, "1", on("a"), apart(hostKey)), pods("x", 1, "1", on("b"), named("x-1"))}},
		{"a zone's last node takes the domain with it", []string{"a"}, []objects{
			two, pods("x", 1, "1", on("a"), spreadOver(zoneKey)), pods("x", 1, "1", on("b"), spreadOver(zoneKey), named("x-1"))}},
		{"a pod follows the one it needs", []string{"a"}, []objects{two, pods("app", 1, "1", on("a"), beside("cache", hostKey), priority(9)), pods("cache", 1, "1", on("a"))}},
		{"what is not modelled stays", []string{"a: resource claims"}, []objects{
			two, pods("x", 1, "1", on("a"), func(p *corev1.Pod) { p.Spec.ResourceClaims = make([]corev1.PodResourceClaim, 1) })}},
	} {
		t.Run(c.name, func(t *testing.T) {
			drain := NewDrain(viewOf(c.cluster...), DefaultOptions(), now)
			for _, removal := range c.removals {
				node, _, fails := strings.Cut(removal, ": ")
				if ok := drain.Remove(node); ok == fails {
					t.Fatalf("want %q, got %t", removal, ok)
				}
			}
		})
	}
}
