package sim

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
)

const mostPods = 14

// workload is what a pod is made from.
type workload struct {
	cpus int64
	zone string
	// A bare or pinned pod must never be evicted, and a guarded one has a budget.
	bare, pinned, guarded bool
	disk                  bool
	// An intruder is bound to a node whatever its taints.
	intruder bool
	// A refused pod fails a filter that only the scheduler knows.
	refused bool
}

type pod struct {
	cluster.Pod
	workload
	serial int
}

func (w *world) disturbWorkloads() {
	arrivals, ends := 0.01, 0.05
	if w.under(busyHour) {
		arrivals, ends = 0.15, 0.02
	}
	if len(w.pods) < mostPods && w.chance(arrivals) {
		load := workload{cpus: pick(w, []int64{1, 1, 3, 4}), bare: w.chance(0.1), pinned: w.chance(0.1), guarded: w.chance(0.2), disk: w.chance(0.3)}
		if w.chance(0.15) {
			load.zone = pick(w, w.groups[0].zones)
		}
		for range 1 + w.random.IntN(4) {
			w.createPod(load)
		}
	}
	if len(w.pods) > 0 && w.chance(ends) {
		w.deletePod(pick(w, w.pods), false)
	}
}

func (w *world) endWorkloads() {
	for len(w.pods) > 0 {
		w.deletePod(w.pods[0], false)
	}
}

func (w *world) createPod(load workload) *pod {
	name := w.name("pod")
	source := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(w.now())},
		Spec: corev1.PodSpec{SchedulerName: corev1.DefaultSchedulerName, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(load.cpus, resource.DecimalSI)},
		}}}},
	}
	if !load.bare {
		source.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", UID: types.UID(name), Controller: new(true)}}
	}
	if load.pinned {
		source.Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
	}
	if load.guarded {
		source.Labels = map[string]string{"guarded": "true"}
	}
	if load.zone != "" {
		source.Spec.NodeSelector = map[string]string{corev1.LabelTopologyZone: load.zone}
	}
	created := &pod{Pod: *cluster.NewPod(source), workload: load, serial: w.serial}
	w.pods = append(w.pods, created)
	w.versions[cluster.Pods]++
	w.note("pod", "%s %+v", name, load)
	return created
}

func (w *world) intrude(node *corev1.Node) {
	w.bind(w.createPod(workload{bare: true, intruder: true}), node.Name)
}

// stopPod deletes a pod gracefully, which a hung kubelet never finishes.
func (w *world) stopPod(stopped *pod) {
	const grace = 10 * time.Second
	stopped.Deleting, stopped.GraceEnds = true, new(metav1.NewTime(w.now().Add(grace)))
	w.versions[cluster.Pods]++
	if !w.machineOf[stopped.NodeName].hung {
		w.after(w.within(grace), func() { w.deletePod(stopped, true) })
	}
}

func (w *world) deletePod(gone *pod, replace bool) {
	i := slices.Index(w.pods, gone)
	if i < 0 {
		return
	}
	w.pods = slices.Delete(w.pods, i, i+1)
	w.versions[cluster.Pods]++
	w.note("pod gone", "%s", gone.Name)
	if replace && !gone.bare {
		w.createPod(gone.workload)
	}
	w.after(w.within(time.Minute), func() {
		if w.attachments[gone.NodeName] != nil && !slices.ContainsFunc(w.podsOn(gone.NodeName), func(p *pod) bool { return p.disk }) {
			w.attach(gone.NodeName, false)
		}
	})
}

func (w *world) attach(name string, attached bool) {
	delete(w.attachments, name)
	var volumes []corev1.AttachedVolume
	if attached {
		w.attachments[name] = &storagev1.VolumeAttachment{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(w.now())}, Spec: storagev1.VolumeAttachmentSpec{NodeName: name}}
		volumes = []corev1.AttachedVolume{{Name: "disk"}}
	}
	w.versions[cluster.Attachments]++
	w.changeNode(name, func(node *corev1.Node) { node.Status.VolumesAttached = volumes })
}

func (w *world) podsOn(node string) []*pod {
	return slices.DeleteFunc(slices.Clone(w.pods), func(p *pod) bool { return p.NodeName != node })
}

func (w *world) pendingPods() (names []string) {
	for _, pod := range w.podsOn("") {
		names = append(names, pod.Name)
	}
	return names
}

func (w *world) schedule() {
	for _, pending := range w.podsOn("") {
		node := pick(w, slices.DeleteFunc(w.sortedNodes(), func(node *corev1.Node) bool { return !w.fits(pending, node) }))
		switch {
		case w.chance(0.2):
		case node != nil:
			if w.machineOf[node.Name].removed {
				w.violate("%s was placed on %s, which the scaler has terminated", pending.Name, node.Name)
			}
			w.bind(pending, node.Name)
		case pending.UnschedulableSince.IsZero():
			pending.UnschedulableSince = w.now()
			w.versions[cluster.Pods]++
		}
	}
}

func (w *world) fits(pending *pod, node *corev1.Node) bool {
	cpus := pending.cpus
	for _, other := range w.pods {
		if other.NodeName == node.Name {
			cpus += other.cpus
		}
	}
	tainted := len(node.Spec.Taints) > 0 && w.since(w.taintedAt[node.Name]) > schedulerLag
	return !pending.refused && nodestate.Ready(node) && !tainted && cpus <= nodeCPUs && (pending.zone == "" || pending.zone == node.Labels[corev1.LabelTopologyZone])
}

func (w *world) bind(bound *pod, node string) {
	w.note("bind", "%s to %s", bound.Name, node)
	bound.NodeName, bound.UnschedulableSince, bound.Running = node, time.Time{}, true
	w.versions[cluster.Pods]++
	if bound.disk {
		w.attach(node, true)
	}
}
