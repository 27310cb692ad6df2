package stuck

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/kube/paging"
)

const (
	// evidenceLife bounds the load on the API server, for which these lists are dear.
	evidenceLife = time.Minute
	// smallCluster is the most nodes whose other pods are read, so that a full node can be named.
	smallCluster = 100
)

// evidence holds what findings read and the cache does not watch: Events, CSINodes, Cluster Autoscaler's
// status and the pods without a claim. It is listed only while a pod waits, and is dropped when none does.
type evidence struct {
	reader client.Reader
	// onlyClaimPods is set if the cache lacks the pods that have a node and mount no claim.
	onlyClaimPods       bool
	autoscalerNamespace string

	status, csiNodes, otherPods listed
	eventsIn                    map[string]listed
	lastError                   string
}

// listed is the result of a list. Its view is nil if that failed, since a part would mislead.
type listed struct {
	view *cluster.View
	at   time.Time
	err  error
}

func (l *listed) refresh(now time.Time, list func(add func(client.Object)) error) *cluster.View {
	if now.Sub(l.at) >= evidenceLife {
		view := cluster.NewView()
		if *l = (listed{at: now, err: list(view.Add)}); l.err == nil {
			l.view = view
		}
	}
	return l.view
}

// addTo returns a fuller copy of the view, and whether it has every pod. What cannot be listed is left out.
func (e *evidence) addTo(ctx context.Context, cached *cluster.View, waiting []*cluster.Pod, now time.Time) (_ *cluster.View, allPods bool) {
	view := *cached
	if e.status.refresh(now, func(add func(client.Object)) error {
		return paging.Each(ctx, e.reader, &corev1.ConfigMapList{}, add, client.InNamespace(e.autoscalerNamespace), client.MatchingFields{"metadata.name": cluster.StatusConfigMapName})
	}) != nil {
		view.ConfigMaps = maps.Clone(e.status.view.ConfigMaps)
		maps.Copy(view.ConfigMaps, cached.ConfigMaps)
	}
	if len(view.CSINodes) == 0 && e.csiNodes.refresh(now, func(add func(client.Object)) error { return paging.List(ctx, e.reader, cluster.CSINodes, add) }) != nil {
		view.CSINodes = e.csiNodes.view.CSINodes
	}
	allPods = !e.onlyClaimPods
	if !allPods && len(view.Nodes) <= smallCluster && slices.ContainsFunc(waiting, func(pod *cluster.Pod) bool { return pod.NodeName == "" }) &&
		e.otherPods.refresh(now, func(add func(client.Object)) error { return e.listOtherPods(ctx, add) }) != nil {
		// The cache's pods come last, since they are newer.
		view.Pods, allPods = cluster.NewPodSet(slices.AppendSeq(slices.Collect(e.otherPods.view.Pods.All()), cached.Pods.All())...), true
	}
	var err error
	view.Events, err = e.events(ctx, waiting, now)
	// The cache has newer ones of the pods that wait for a local volume.
	maps.Copy(view.Events, cached.Events)
	if err = errors.Join(err, e.status.err, e.csiNodes.err, e.otherPods.err); err != nil && err.Error() != e.lastError {
		e.lastError = err.Error()
		log.FromContext(ctx).Info("Findings do without what cannot be listed", "cause", e.lastError)
	}
	return &view, allPods
}

func (e *evidence) forget() {
	*e = evidence{reader: e.reader, onlyClaimPods: e.onlyClaimPods, autoscalerNamespace: e.autoscalerNamespace, lastError: e.lastError}
}

func (e *evidence) listOtherPods(ctx context.Context, add func(client.Object)) error {
	return paging.List(ctx, e.reader, cluster.Pods, func(object client.Object) {
		if pod := object.(*corev1.Pod); pod.Spec.NodeName != "" && !cluster.MountsClaim(pod) {
			add(pod)
		}
	})
}

// events keeps those of the waiting pods and their claims. A pod that begins to wait has its own
// within evidenceLife, and so by the time that it counts as stuck.
func (e *evidence) events(ctx context.Context, waiting []*cluster.Pod, now time.Time) (all map[cluster.Key]*corev1.Event, err error) {
	subjects, eventsIn := sets.New[cluster.Key](), map[string]listed{}
	for _, pod := range waiting {
		subjects.Insert(pod.Key).Insert(pod.ClaimKeys()...)
		eventsIn[pod.Namespace] = e.eventsIn[pod.Namespace]
	}
	all = map[cluster.Key]*corev1.Event{}
	for _, namespace := range slices.Sorted(maps.Keys(eventsIn)) {
		last := eventsIn[namespace]
		if last.refresh(now, func(add func(client.Object)) error {
			return paging.Each(ctx, e.reader, &corev1.EventList{}, func(event *corev1.Event) {
				if subjects.Has(cluster.Key{Namespace: namespace, Name: event.InvolvedObject.Name}) {
					add(event)
				}
			}, client.InNamespace(namespace))
		}) != nil {
			maps.Copy(all, last.view.Events)
		}
		eventsIn[namespace], err = last, cmp.Or(err, last.err)
	}
	e.eventsIn = eventsIn
	return all, err
}
