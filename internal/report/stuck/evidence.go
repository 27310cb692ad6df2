package stuck

import (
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
	"unmoor.io/unmoor/internal/decide/dependencies"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/kube/paging"
	"unmoor.io/unmoor/internal/view/viewcache"
)

const (
	// evidenceLife bounds the load on the API server, for which these lists are dear.
	evidenceLife = time.Minute
	// smallCluster is the most nodes whose other pods are read, so that a full node can be named. Of a larger
	// one, only the pods that volumes depend on are kept, and they are listed the less often the larger it is.
	smallCluster = 100
	nodesPerLife = 500
)

// evidence holds what findings read and the cache does not watch: Events, CSINodes, Cluster Autoscaler's
// status, the Services of shares and the pods without a claim. It is listed only while a pod waits, and is dropped when none does.
type evidence struct {
	reader client.Reader
	// onlyClaimPods is set if the cache lacks the pods that have a node and mount no claim.
	onlyClaimPods       bool
	autoscalerNamespace string

	status, csiNodes, services, otherPods listed
	events                                viewcache.EventLists
	// listedAll is set if otherPods has dropped none. Otherwise it has the pods of the Services in servedFor.
	listedAll bool
	servedFor sets.Set[cluster.Key]
	lastError string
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
	view.Services, allPods = e.sharesServices(ctx, cached, waiting, now), !e.onlyClaimPods
	if small := len(view.Nodes) <= smallCluster; !allPods {
		if e.listOtherPods(ctx, &view, waiting, small, now) {
			// The cache's pods are newer.
			others := slices.DeleteFunc(slices.Collect(e.otherPods.view.Pods.All()), func(pod *cluster.Pod) bool { return cached.Pods.Get(pod.Key) != nil })
			view.Pods, allPods = cached.Pods.With(nil, others), e.listedAll
		} else {
			// Without its pods, a Service would seem to have none.
			view.Services = nil
		}
	}
	// A pod that begins to wait has its Events within evidenceLife, and so by the time that it counts as stuck.
	maxAges := map[string]time.Duration{}
	for _, pod := range waiting {
		maxAges[pod.Namespace] = evidenceLife
	}
	_, err := e.events.Refresh(ctx, e.reader, cached, maxAges, now)
	view.Events = e.events.Events()
	// The controller decides on the cache's, so the findings have those too.
	maps.Copy(view.Events, cached.Events)
	if err = errors.Join(err, e.status.err, e.csiNodes.err, e.services.err, e.otherPods.err); err != nil && err.Error() != e.lastError {
		e.lastError = err.Error()
		log.FromContext(ctx).Info("Findings do without what cannot be listed", "cause", e.lastError)
	}
	return &view, allPods
}

func (e *evidence) forget() {
	*e = evidence{reader: e.reader, events: viewcache.EventLists{}, onlyClaimPods: e.onlyClaimPods, autoscalerNamespace: e.autoscalerNamespace, lastError: e.lastError}
}

func (e *evidence) sharesServices(ctx context.Context, view *cluster.View, waiting []*cluster.Pod, now time.Time) map[cluster.Key]*corev1.Service {
	shares := dependencies.Shares{}
	for _, pod := range waiting {
		for _, volume := range view.VolumesOf(pod) {
			shares.Add(volume)
		}
	}
	if len(shares) == 0 || e.services.refresh(now, func(add func(client.Object)) error {
		return paging.Each(ctx, e.reader, &corev1.ServiceList{}, func(service *corev1.Service) {
			if shares.ServedBy(service) {
				add(service)
			}
		})
	}) == nil {
		return nil
	}
	return e.services.view.Services
}

// listOtherPods reports whether otherPods has what the waiting pods need.
func (e *evidence) listOtherPods(ctx context.Context, view *cluster.View, waiting []*cluster.Pod, small bool, now time.Time) bool {
	// A pod on a lost node waits for nothing but its operator, and a large cluster has few calls to spare in an outage.
	if !small && !slices.ContainsFunc(waiting, func(pod *cluster.Pod) bool {
		node := view.Nodes[pod.NodeName]
		return node != nil && nodestate.Ready(node) || dependencies.CustomOwner(view, pod) != nil
	}) {
		return false
	}
	keys := sets.KeySet(view.Services)
	if !e.servedFor.IsSuperset(keys) {
		e.otherPods = listed{}
	}
	if now.Sub(e.otherPods.at) < evidenceLife*time.Duration(1+len(view.Nodes)/nodesPerLife) {
		return e.otherPods.view != nil
	}
	e.listedAll, e.servedFor = small, keys
	services := dependencies.FindServices(view)
	return e.otherPods.refresh(now, func(add func(client.Object)) error {
		return paging.List(ctx, e.reader, cluster.Pods, func(object client.Object) {
			switch pod := object.(*corev1.Pod); {
			case pod.Spec.NodeName == "" || cluster.MountsClaim(pod):
			case small:
				add(pod)
			default:
				// A DaemonSet's pods differ in nothing else, and so share one Shape.
				if pod.Spec.Affinity = nil; dependencies.Needed(cluster.NewPod(pod), services) {
					add(pod)
				}
			}
		})
	}) != nil
}
