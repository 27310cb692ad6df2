package delegate

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodepools"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/test/lab/objects"
)

const (
	ownNamespace = "unmoor-system"
	driver       = "ebs.csi.aws.com"
	driverZone   = "topology.ebs.csi.aws.com/zone"
	poolLabel    = "eks.amazonaws.com/nodegroup"
)

// world is a cluster in which decisions are carried out at once.
type world struct {
	now      time.Time
	options  Options
	settings recovery.Settings
	own      *corev1.Namespace
	objects  []client.Object
	serial   int
	// remembers is set if Unmoor does not restart between passes.
	remembers bool
	namespace string
}

func newWorld() *world {
	w := &world{now: time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC), namespace: "shop", own: objects.Namespace(ownNamespace), settings: recovery.Defaults(ownNamespace), options: Options{
		Plan: plan.DefaultOptions(), Delay: time.Minute, Image: DefaultImage,
	}}
	w.add(w.own, objects.Namespace("shop"))
	return w
}

func (w *world) decide() Decisions {
	view := w.view()
	return Decide(recovery.Decide(view, w.settings, w.now), view.Events, w.options, w.now)
}

func (w *world) add(all ...client.Object) {
	for _, object := range all {
		w.serial++
		object.SetUID(types.UID(fmt.Sprint("uid-", w.serial)))
		object.SetCreationTimestamp(metav1.NewTime(w.now))
		w.objects = append(w.objects, object)
	}
}

func (w *world) remove(object client.Object) {
	w.objects = slices.DeleteFunc(w.objects, func(other client.Object) bool { return other.GetUID() == object.GetUID() })
}

func (w *world) wait(duration time.Duration) { w.now = w.now.Add(duration) }

func (w *world) pause(paused bool) {
	w.own.Annotations = map[string]string{pins.PausedAnnotation: fmt.Sprint(paused)}
}

// node adds a Ready node with 4 CPUs, named after its pool and zone.
func (w *world) node(pool, zone string) *corev1.Node {
	name := fmt.Sprintf("%s-%s%d", pool, zone, w.serial)
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelTopologyZone: zone, driverZone: zone, poolLabel: pool}},
		Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourceMemory: resource.MustParse("16Gi"), corev1.ResourcePods: resource.MustParse("110"),
		}},
	}
	w.add(node)
	return node
}

// like returns a node that is in no world.
func like(pool, zone string) *corev1.Node { return newWorld().node(pool, zone) }

// admits reports whether the placeholder's selector and affinities let it go to the node.
func (w *world) admits(placeholder *corev1.Pod, node *corev1.Node) bool {
	if apart := placeholder.Spec.Affinity.PodAntiAffinity; apart != nil {
		for _, term := range apart.RequiredDuringSchedulingIgnoredDuringExecution {
			pods, _ := metav1.LabelSelectorAsSelector(term.LabelSelector)
			namespaces, _ := metav1.LabelSelectorAsSelector(term.NamespaceSelector)
			for pod := range w.view().Pods.All() {
				if pod.NodeName == node.Name && pods.Matches(labels.Set(pod.Labels)) && namespaces.Matches(labels.Set{corev1.LabelMetadataName: pod.Namespace}) {
					return false
				}
			}
		}
	}
	return nodepools.Matcher(placeholder.Spec.NodeSelector, placeholder.Spec.Affinity)(node)
}

// fullNode adds a node with no room.
func (w *world) fullNode(pool, zone string) *corev1.Node {
	node := w.node(pool, zone)
	w.add(objects.Pod("shop", "on-"+node.Name, objects.Requesting("4", "1Gi"), objects.OnNode(node.Name)))
	return node
}

// stuck is a pod with its claim and its disk.
type stuck struct {
	*corev1.Pod
	claim  *corev1.PersistentVolumeClaim
	volume *corev1.PersistentVolume
}

// stuck adds a pod of 1 CPU that the scheduler refused two minutes ago, with a disk in the zones.
func (w *world) stuck(name, zones string, options ...objects.PodOption) stuck {
	s := stuck{claim: objects.Claim(w.namespace, name, "disk")}
	s.Pod = objects.Pod(w.namespace, name, append([]objects.PodOption{objects.Mounting(name), objects.Requesting("1", "1Gi")}, options...)...)
	s.Status.Conditions = []corev1.PodCondition{{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, LastTransitionTime: metav1.NewTime(w.now.Add(-2 * time.Minute)),
	}}
	w.add(s.claim, s.Pod)
	s.volume = objects.Volume("pv-"+name, driver, s.claim, objects.Term(objects.In(driverZone, strings.Split(zones, ",")...)))
	s.claim.Spec.VolumeName, s.claim.Status.Phase, s.volume.Status.Phase = s.volume.Name, corev1.ClaimBound, corev1.VolumeBound
	s.claim.Annotations = map[string]string{"pv.kubernetes.io/bind-completed": "yes"}
	w.add(s.volume)
	return s
}

// say adds an autoscaler's Event, a second later.
func (w *world) say(pod *corev1.Pod, reason string) {
	w.wait(time.Second)
	component := "cluster-autoscaler"
	if reason == "Nominated" || reason == "FailedScheduling" {
		component = "karpenter"
	}
	w.add(&corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: pod.Namespace, Name: fmt.Sprintf("event.%06d", w.serial)},
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Name: pod.Name, UID: pod.UID},
		Source:         corev1.EventSource{Component: component}, Reason: reason, LastTimestamp: metav1.NewTime(w.now),
	})
}

func (w *world) refuse() {
	for _, placeholder := range w.placeholders() {
		w.say(placeholder, "NotTriggerScaleUp")
	}
}

func (w *world) placeholders() (placeholders []*corev1.Pod) {
	for _, object := range w.objects {
		if pod, isPod := object.(*corev1.Pod); isPod && pod.Namespace == ownNamespace {
			placeholders = append(placeholders, pod)
		}
	}
	return placeholders
}

func (w *world) view() *cluster.View { return cluster.NewView(w.objects...) }

func (w *world) annotate(claim cluster.Key, value string) {
	for _, object := range w.objects {
		if found, isClaim := object.(*corev1.PersistentVolumeClaim); isClaim && found.Name == claim.Name {
			metav1.SetMetaDataAnnotation(&found.ObjectMeta, Annotation, value)
		}
	}
}

// pass carries one set of decisions out. With crash set, it records tries and creates no placeholder.
func (w *world) pass(crash bool) (decisions Decisions, wrote bool) {
	decisions = w.decide()
	for _, placeholder := range decisions.Obsolete {
		w.remove(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: placeholder.UID}})
	}
	for claim, record := range decisions.Pruned {
		w.annotate(claim, record)
	}
	for _, decision := range decisions.Pods {
		if decision.Record != "" {
			w.annotate(decision.Claim, decision.Record)
			wrote = true
		}
		if decision.Record != "" && w.remembers {
			w.options.Ledger = w.options.Ledger.With(decision, w.now)
		}
		if decision.Placeholder != nil && !crash {
			w.add(decision.Placeholder)
		}
	}
	return decisions, wrote || len(decisions.Obsolete) > 0
}

// settle makes passes until none writes, and sums up what they decided, as in "Refused, ask eks.amazonaws.com/nodegroup=main".
func (w *world) settle() string {
	var steps []string
	for again := true; again; {
		var decisions Decisions
		decisions, again = w.pass(false)
		for _, decision := range decisions.Pods {
			step := string(decision.Step)
			switch {
			case decision.Step == End:
				step = string(decision.Try.Outcome)
			case decision.Step == Ask && decision.Try.Fresh:
				step = "ask pool " + strings.TrimPrefix(decision.Try.Pool, poolLabel+"=")
			case decision.Step == Ask:
				step = "ask " + decision.Try.zones()
			case decision.Record == "" && again || decision.Record == "" && slices.Contains(steps, step):
				continue
			}
			steps = append(steps, step)
		}
	}
	return strings.Join(steps, ", ")
}
