package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/pins"
)

// simulation is a cluster in which pods can be put on nodes and taken off again.
//
// It is fast because it first learns what the pods to be placed can tell apart. Pods that are alike
// in that form a group, nodes that are alike form a site, and rules are checked once for each pair.
type simulation struct {
	view    *cluster.View
	options Options
	now     time.Time

	subjects []*subject
	// groups is in placement order, and byPriority is the same cut into runs of one priority.
	groups       []*group
	byPriority   [][]*group
	footprints   []*footprint
	byShape      map[*cluster.Shape]*footprint
	plainDemands map[nodeRules]*demand
	daemons      []daemon

	// nodes are those that exist, sorted by name.
	nodes  []*node
	byName map[string]*node
	pools  []*pool
	offers []*offer
	// machines are the nodes that do not exist yet.
	machines []*node
	sites    siteIndex

	resources resourceNames
	rules     ruleBook
	topology  topology
	storage   storage

	lastNodeID int32
	steps      int
	// lifts counts the pods taken off nodes. A search can skip the nodes it has tried until this changes.
	lifts       int
	hasYielding bool
	warnings    map[string]bool
	// lastAnswers is shared by the groups that got the same from the offers.
	lastAnswers []refusal
	// scratch is reused by each round of questions to the offers.
	scratch struct {
		answers []refusal
		spots   []spot
	}
}

// subject is a pod that the simulation may place.
type subject struct {
	occupant
	demand *demand
	group  *group
	// obstacle is set for a pod that no node can help.
	obstacle *obstacle
	// withheld is set for a pod that gets no new node.
	withheld *obstacle
	// awaited is a repair that the pod needs, and report one that Unmoor will not make.
	awaited, report *pins.Repair

	node                *node
	step                int
	nominated, preempts bool
	// answers is what each offer said when the pod was last in need of one.
	answers []refusal
}

// occupant is a pod as its node feels it.
type occupant struct {
	pod *cluster.Pod
	*footprint
	// claims are those of the pod's claims that some subject mounts: for a subject, all.
	claims []*claim
}

// reach says which pods are subjects.
type reach bool

const (
	pendingPods reach = false
	// everyPod includes pods that will not move, so that they can be taken off their node.
	everyPod reach = true
)

// newSimulation sets up the view's cluster. Subjects that have a node start on it.
func newSimulation(view *cluster.View, options Options, now time.Time, reach reach) *simulation {
	s := &simulation{
		view: view, options: options, now: now,
		byShape:      map[*cluster.Shape]*footprint{},
		plainDemands: map[nodeRules]*demand{},
		resources:    newResourceNames(),
		rules:        newRuleBook(),
		warnings:     map[string]bool{},
	}
	s.topology = newTopology(s)
	s.storage = newStorage(view, &s.rules)
	s.readNodes()
	s.readPools()
	s.readSubjects(reach)
	if reach == pendingPods {
		s.readResidents()
	}
	s.readDaemons()
	for _, subject := range s.subjects {
		s.learn(subject)
	}
	s.measureFootprints()
	s.makeOffers()
	s.settleNodes()
	s.moveIn()
	return s
}

func (s *simulation) readSubjects(reach reach) {
	pods := s.view.Pods.Pending()
	if reach == everyPod {
		for _, n := range s.nodes {
			for _, r := range n.residents {
				pods = append(pods, r.Pod)
			}
		}
		pods = slices.SortedFunc(slices.Values(pods), cluster.ComparePods)
	}
	subjects := make([]subject, len(pods))
	s.subjects = make([]*subject, len(pods))
	for i, pod := range pods {
		subjects[i].occupant = occupant{pod: pod, footprint: s.footprintOf(pod)}
		s.subjects[i] = &subjects[i]
	}
}

// readResidents looks at a pod itself only if its shape is new.
func (s *simulation) readResidents() {
	for _, n := range s.nodes {
		n.fixed = make([]*footprint, len(n.residents))
		for i, r := range n.residents {
			if n.fixed[i] = s.byShape[r.Shape]; n.fixed[i] == nil {
				n.fixed[i] = s.footprintOf(r.Pod)
			}
		}
	}
}

func (s *simulation) moveIn() {
	for _, n := range s.nodes {
		for i, f := range n.fixed {
			if r := n.residents[i]; r.Mounts {
				s.occupy(n, occupant{r.Pod, f, s.storage.share(r.Pod)}, 1)
			} else {
				s.weigh(n, f, r.Deleting, 1)
			}
		}
	}
	for _, subject := range s.subjects {
		if node := s.byName[subject.pod.NodeName]; node != nil {
			s.put(subject, node)
		}
	}
}

func (s *simulation) noteRepairs(repairs []pins.Repair) {
	byClaim := map[cluster.Key][]*pins.Repair{}
	for i := range repairs {
		if repair := &repairs[i]; !repair.Tidying {
			byClaim[repair.Claim] = append(byClaim[repair.Claim], repair)
		}
	}
	for _, subject := range s.subjects {
		for _, claim := range subject.pod.Claims {
			for _, repair := range byClaim[cluster.Key{Namespace: subject.pod.Namespace, Name: claim.Name}] {
				if repair.Action == pins.Report {
					subject.report = cmp.Or(subject.report, repair)
				} else {
					subject.awaited = cmp.Or(subject.awaited, repair)
				}
			}
		}
	}
}

func (s *simulation) warn(format string, args ...any) {
	s.warnings[fmt.Sprintf(format, args...)] = true
}

func (s *simulation) sortedWarnings() []string {
	return slices.Sorted(maps.Keys(s.warnings))
}

// fingerprint is a map key that equal API objects share. Their protobuf form is canonical, and cannot fail.
func fingerprint(object interface{ Marshal() ([]byte, error) }) string {
	encoded, _ := object.Marshal()
	return string(encoded)
}

// intern returns the entry under the key, which it makes on first use.
func intern[K comparable, V any](entries map[K]*V, key K, build func() *V) *V {
	entry, ok := entries[key]
	if !ok {
		entry = build()
		entries[key] = entry
	}
	return entry
}
