package state

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
	"unmoor.io/unmoor/internal/decide/plan/internal/plugins"
	"unmoor.io/unmoor/internal/decide/plan/internal/pools"
	"unmoor.io/unmoor/internal/decide/plan/internal/resources"
	"unmoor.io/unmoor/internal/decide/plan/internal/topology"
	"unmoor.io/unmoor/internal/decide/plan/internal/volumes"
)

// Input is what a Cluster is made from. The fields that plan.Options has too mean the same.
type Input struct {
	View *cluster.View
	pools.Clock
	// MovesRunningPods makes every pod one of Cluster.Pods, and not only those without a node.
	MovesRunningPods bool
	// Warn is told of input that cannot be used.
	Warn func(string)
	// Priorities is the ConfigMap of Cluster Autoscaler's priority expander, or nil.
	Priorities *corev1.ConfigMap

	MaxNodesTotal            int
	ExpendablePriorityCutoff int32
	StartupTaints            []string
	SchedulerNames           []string
	OutOfReach               map[string][]string
}

// New sets up the view's cluster, with every pod that has a node on it.
//
// The pods come first: what they ask decides which differences between nodes matter, and so the classes of nodes.
func New(in Input) *Cluster {
	c := &Cluster{selectors: nodematch.NewRegistry(in.View.CSINodes), byClass: map[*nodematch.Class]*NodeList{}, maxNodesTotal: in.MaxNodesTotal}
	c.topology = topology.NewRegistry(c.selectors, in.View.Namespaces, in.Warn)
	c.readNodes(in.View)
	storage := c.readPools(in)

	infos, claims := newPodInfos(len(in.View.Pods.Pending())+len(c.Nodes)), volumes.NewClaims(in.View, storage, c.selectors)
	c.readPods(in, infos, claims)
	if !in.MovesRunningPods {
		c.readResidents(infos, claims)
	}
	daemonSets, staticPods := readDaemonSets(in.View, c.Nodes, infos), c.staticPods(infos)
	c.runPlugins(in, infos.all, claims)

	c.addTemplates(in)
	c.classifyNodes(in)
	c.reserveForDaemons(daemonSets, staticPods)
	c.populate()
	return c
}

func (c *Cluster) readNodes(view *cluster.View) {
	names := slices.AppendSeq(make([]string, 0, len(view.Nodes)), maps.Keys(view.Nodes))
	slices.Sort(names)
	c.Nodes, c.byName = make([]Node, len(names)), make(map[string]*Node, len(names))
	for i, name := range names {
		c.lastNodeID++
		n, object := &c.Nodes[i], view.Nodes[name]
		n.ID, n.Object, n.leaving, n.Residents = c.lastNodeID, object, object.DeletionTimestamp != nil, view.Pods.On(name)
		c.byName[name] = n
	}
}

func (c *Cluster) readPools(in Input) (storage []*volumes.Pool) {
	for _, read := range pools.Read(in.View, in.Priorities, in.Clock, in.Warn) {
		p := &Pool{Pool: read, HasGPU: resources.HasGPU(read.Status.Template.Allocatable)}
		p.Spot = nodestate.Spot(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: read.Status.Template.Labels}})
		c.Pools, storage = append(c.Pools, p), append(storage, p.Storage)
		for _, member := range p.Members {
			n := c.byName[member.Name]
			if n.Pool = p; in.IsYoung(member) || len(in.View.CSINodes) == 0 {
				n.PoolAttachLimits = p.AttachLimits
			}
			if in.IsYoung(member) && !in.MovesRunningPods {
				n.PoolStorage = p.Storage
			}
		}
		for _, member := range p.Leaving {
			n := c.byName[member.Name]
			n.Pool, n.leaving = p, true
		}
	}
	return storage
}

func (c *Cluster) readPods(in Input, infos *podInfos, claims *volumes.Claims) {
	pods := in.View.Pods.Pending()
	if in.MovesRunningPods {
		for i := range c.Nodes {
			for _, resident := range c.Nodes[i].Residents {
				pods = append(pods, resident.Pod)
			}
		}
		pods = slices.SortedFunc(slices.Values(pods), cluster.ComparePods)
	}
	devices := dynamicResources(in.View)
	c.Pods = make([]Pod, len(pods))
	for i, object := range pods {
		pod := &c.Pods[i]
		pod.Pod, pod.Index, pod.Info, pod.Exclusion = object, i, infos.of(object), exclusionOf(object, in.SchedulerNames, devices)
		pod.Info.Volumes, pod.Unusable = claims.Read(object)
		if pod.IsPlaceable() {
			if pod.Info.ToPlace = true; object.NodeName == "" {
				pod.Info.Waiting++
			}
		}
	}
}

func (c *Cluster) readResidents(infos *podInfos, claims *volumes.Claims) {
	for i := range c.Nodes {
		n := &c.Nodes[i]
		n.staying = make([]*plugins.PodInfo, len(n.Residents))
		for j := range n.Residents {
			n.staying[j] = infos.ofResident(&n.Residents[j], claims)
		}
	}
}

func (c *Cluster) runPlugins(in Input, pods []*plugins.PodInfo, claims *volumes.Claims) {
	var requests []corev1.ResourceList
	for _, pod := range pods {
		if pod.ToPlace {
			requests = append(requests, pod.Shape.Requests)
		}
	}
	c.Resources = resources.NewTable(in.View, requests)
	for _, pod := range pods {
		pod.Requests = c.Resources.Requests(pod.Shape.Requests)
	}
	plugins.Read(plugins.Input{
		View: in.View, Selectors: c.selectors, Topology: c.topology, Resources: c.Resources, Claims: claims,
		ExpendablePriorityCutoff: in.ExpendablePriorityCutoff,
	}, pods)
}

// classifyNodes puts each node that exists into the list of its class.
func (c *Cluster) classifyNodes(in Input) {
	var partition intern.Key
	for i := range c.Nodes {
		n := &c.Nodes[i]
		if in.IsYoung(n.Object) && !n.leaving {
			c.showAsStarted(n, in.StartupTaints)
		}
		missing := c.missingOn(n, in)
		n.Object = withConditionTaints(n.Object)
		n.Free = c.Resources.Allocatable(n.Object.Status.Allocatable)

		// A pod's plan names the pool of a starting node, and pods on one list share their messages.
		if partition = partition[:0].Bool(n.leaving); n.starting && n.Pool != nil {
			partition = partition.Text(n.Pool.Name)
		}
		n.Class = c.selectors.Classify(n.Object, n.starting, missing, partition)
		general := n.Class
		if general.Parent != nil {
			n.childList, general = c.listOf(n.Class, n), general.Parent
			n.childSlot = n.childList.add(n)
		}
		n.List = c.listOf(general, n)
		n.slot = n.List.add(n)
	}
}

func (c *Cluster) listOf(class *nodematch.Class, first *Node) *NodeList {
	return intern.Get(c.byClass, class, func() *NodeList {
		list := &NodeList{Class: class, Leaving: first.leaving}
		if first.starting {
			list.Stage = Upcoming
		}
		if class.Parent == nil {
			c.Lists = append(c.Lists, list)
		}
		return list
	})
}

// populate tells the plugins of the nodes that exist or are on their way, and of the pods on them.
func (c *Cluster) populate() {
	for i := range c.Nodes {
		n := &c.Nodes[i]
		c.updateNode(n, 1)
		for _, info := range n.staying {
			c.updateUsage(n, info, 1)
		}
	}
	for _, p := range c.Pools {
		for _, zone := range p.Expected {
			t := p.templateIn(zone)
			c.addNewNode(t, t.Upcoming)
		}
	}
	for i := range c.Pods {
		if pod := &c.Pods[i]; pod.NodeName != "" {
			c.AddPod(pod, c.byName[pod.NodeName])
		}
	}
}
