package forecast

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/leader"
	"unmoor.io/unmoor/internal/decide/nodepools"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab/objects"
)

func (w *world) releasing() *world               { return w.annotate("local", pins.OnNodeLoss, pins.Release) }
func (w *world) failingOver(class string) *world { return w.annotate(class, pins.FailoverAfter, "2m") }

func (w *world) unmoorOn(nodes string, options ...objects.PodOption) *world {
	return w.run("Deployment/unmoor", "", nodes, append(options, func(pod *corev1.Pod) { pod.Namespace, pod.Labels[leader.NameLabel] = "own", "unmoor" })...)
}

func (w *world) attacherOn(nodes string, options ...objects.PodOption) *world {
	return w.run("Deployment/ebs-csi-controller", "", nodes, append(options, func(pod *corev1.Pod) { pod.Spec.Containers[0].Name = "csi-attacher" })...)
}

// sharing has a Deployment on a1, whose share is served from b1 out of a claim of the class.
func (w *world) sharing(class string, options ...objects.PodOption) *world {
	w.run("Deployment/web", "share", "a1").run("StatefulSet/nfs", class, "b1", options...)
	w.View.Volumes["data-web-0"].Spec.CSI.VolumeAttributes = map[string]string{"server": "nfs.apps.svc.cluster.local"}
	w.View.Add(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Name: "nfs"}, Spec: corev1.ServiceSpec{Selector: map[string]string{objects.AppLabel: "nfs"}}})
	return w
}

func exportsHostPath(pod *corev1.Pod) {
	pod.Spec.Volumes = []corev1.Volume{{Name: "exports", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/srv"}}}}
}

// servedBy makes the node the server of the volume.
func (w *world) servedBy(node, volume string) *world {
	w.View.Nodes[node].Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "192.0.2.7"}}
	w.View.Volumes[volume].Spec.CSI.VolumeAttributes = map[string]string{"server": "192.0.2.7"}
	return w
}

func (w *world) dbClaim() *corev1.PersistentVolumeClaim {
	return w.View.Claims[cluster.Key{Namespace: "apps", Name: "data-db-0"}]
}

func absent(w *world) { w.Absent = true }
func dryRun(w *world) { w.Settings.DryRun = true }

func TestTheWorstRow(t *testing.T) {
	const sayOff, failOver = "unmoor fix node/a1 --machine-is-off", "kubectl annotate --overwrite pvc data-db-0 data-db-1 unmoor.io/failover-after=60s -n apps"
	onA1 := objects.Selecting(corev1.LabelHostname, "a1")
	for name, test := range map[string]struct {
		*world
		lose string
		// want is the outcome, with the downtime if there is one, and "healthy" if the row is. says is part of the message or the command.
		want, says string
	}{
		"a disk on EKS":          {usual(eks).db("disk", "a1 b1"), "", "Recovers 1m30s healthy", "with its data"},
		"a disk on AKS":          {usual(aks).db("disk", "a1 b1"), "", "Recovers 1m30s healthy", ""},
		"Ceph on GKE":            {usual(gke).db("ceph", "a1"), "", "Recovers 1m30s healthy", ""},
		"Ceph on AKS":            {usual(aks).db("ceph", "a1"), "", "Recovers 7m55s", "driver rbd.csi.ceph.com"},
		"Longhorn":               {usual(eks).db("longhorn", "a1"), "", "Recovers 1m30s", "only if driver driver.longhorn.io has the data"},
		"a Deployment's disk":    {usual(eks).run("Deployment/web", "disk", "a1"), "", "Recovers 1m30s healthy", "deployment/apps/web"},
		"a pinned share on EKS":  {usual(eks).db("pinned", "a1"), "", "Recovers 1m10s healthy", ""},
		"a pinned share on AKS":  {usual(aks).db("pinned", "a1"), "", "NeedsPerson", sayOff},
		"another node is lost":   {usual(metal).db("local", "a1"), "node/b1", "Recovers healthy", "no pod on"},
		"replicas share a node":  {usual(eks).db("disk", "a1 a1 b1"), "", "Recovers 1m30s", "2 of its 3 pods share node a1"},
		"a bare pod":             {usual(eks).run("Pod/tool", "disk", "a1"), "", "NeedsPerson", "no owner"},
		"a Job":                  {usual(eks).run("Job/import", "disk", "a1"), "", "Recovers 1m30s", "backoffLimit"},
		"an unknown operator":    {usual(eks).run("Widget/w", "disk", "a1"), "", "Recovers 1m30s", "only if Widget w makes"},
		"a DaemonSet":            {usual(eks).run("DaemonSet/logs", "share", "a1 b1"), "", "Recovers healthy", "goes with its node"},
		"a DaemonSet of one":     {usual(eks).run("DaemonSet/logs", "share", "a1"), "", "NeedsNode", "no other node"},
		"another scheduler":      {usual(eks).db("disk", "a1", func(pod *corev1.Pod) { pod.Spec.SchedulerName = "stork" }), "", "NeedsPerson", "--scheduler-name=stork"},
		"a pod tied to its node": {usual(eks).db("disk", "a1", onA1), "", "NeedsPerson", "no other node"},

		"metal: a fenced disk":          {usual(metal).db("disk", "a1 b1"), "", "NeedsPerson", failOver},
		"metal: failover-after":         {usual(metal).db("disk", "a1").failingOver("disk"), "", "Recovers 2m35s healthy", ""},
		"metal: Ceph":                   {usual(metal).db("ceph", "a1"), "", "NeedsPerson", sayOff},
		"metal: Ceph, failover-after":   {usual(metal).db("ceph", "a1").failingOver("ceph"), "", "NeedsPerson", "driver rbd.csi.ceph.com"},
		"metal: a Deployment's disk":    {usual(metal).run("Deployment/web", "ceph", "a1"), "", "NeedsPerson", "stays attached"},
		"metal: a Deployment's share":   {usual(metal).run("Deployment/web", "share", "a1"), "", "Recovers 6m0s healthy", ""},
		"metal: a StatefulSet's share":  {usual(metal).db("share", "a1"), "", "NeedsPerson", "not replaced"},
		"metal: release":                {usual(metal).db("local", "a1 a2 b1").releasing(), "", "NeedsPerson", "is on that node"},
		"metal: it is never evicted":    {usual(metal).run("Deployment/web", "share", "a1", objects.Tolerating(corev1.TaintNodeUnreachable)), "", "NeedsPerson", "not replaced"},
		"metal: it tolerates any taint": {usual(metal).db("disk", "a1", objects.Tolerating("")).failingOver("disk"), "", "NeedsPerson", "tolerates"},
		"metal: the dead node skews":    {usual(metal).run("Deployment/web", "share", "a1 a2 b1 b2 c1", spreadOver(corev1.LabelHostname)), "", "NeedsNode", ""},
		"metal: a file without attachments": {usual(metal).run("Deployment/web", "ceph", "a1").and(func(w *world) {
			clear(w.View.Attachments)
			clear(w.View.CSIDrivers)
		}), "", "NeedsPerson", "stays attached"},

		"local data":              {usual(eks).db("local", "a1 a2 b1"), "", "NeedsPerson", "kubectl annotate --overwrite storageclass local unmoor.io/on-node-loss=release"},
		"local data of one":       {usual(eks).db("local", "a1"), "", "NeedsPerson", "unmoor fix db-0 -n apps --give-up-data"},
		"release":                 {usual(eks).db("local", "a1 a2 b1").releasing(), "", "StartsEmpty 6m0s", "new, empty volume"},
		"release of one":          {usual(eks).db("local", "a1").releasing(), "", "NeedsPerson", "only replica"},
		"release, sharing a node": {usual(eks).db("local", "a1 a1 b1").releasing(), "", "NeedsPerson", "2 of its 3 pods share"},
		"release, and no node":    {newWorld(eks, "a1", "a2", "a3").db("local", "a1 a2 a3", objects.OnePerNode("db")).releasing(), "", "NeedsNode", ""},
		"recreate":                {usual(eks).run("Deployment/web", "local", "a1").annotate("local", pins.OnNodeLoss, pins.Recreate), "", "StartsEmpty 6m0s", ""},
		"CloudNativePG's replica": {usual(eks).run("Cluster/pg", "local", "a1 a2 b1").releasing(), "node/a2", "StartsEmpty 6m0s", "cluster/apps/pg"},
		"CloudNativePG's primary": {usual(eks).run("Cluster/pg", "local", "a1 a2 b1").releasing(), "node/a1", "StartsEmpty 6m0s", ""},
		"CloudNativePG of one":    {usual(eks).run("Cluster/pg", "local", "a1").releasing(), "", "NeedsPerson", "backup"},
		"CloudNativePG's disks":   {usual(eks).run("Cluster/pg", "disk", "a1 b1"), "", "Recovers 1m30s healthy", ""},
		"Strimzi's pools":         {usual(eks).run("StrimziPodSet/x", "local", "a1").run("StrimziPodSet/y", "local", "b1 b2").releasing(), "node/a1", "StartsEmpty 6m0s", ""},
		"a hostPath without a pin": {usual(eks).db("share", "a1").and(func(w *world) {
			w.View.Volumes["data-db-0"].Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/data"}}
		}), "", "StartsEmpty 1m0s", "without that data"},
		"an ephemeral volume": {usual(eks).run("Deployment/web", "", "a1", func(pod *corev1.Pod) {
			template := &corev1.PersistentVolumeClaimTemplate{Spec: objects.Claim("", "", "local").Spec}
			pod.Spec.Volumes = []corev1.Volume{{Name: "tmp", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: template}}}}
		}).and(func(w *world) { w.claim("web-0-tmp", "local", "a1") }), "", "StartsEmpty 1m0s", "ephemeral"},

		"a zone with one node": {usual(eks).db("disk", "a1 c1"), "", "NeedsNode", "only in zone c, which would have no node left. Add a node in c"},
		"no room left":         {usual(eks).db("disk", "a1", cpus("2")).run("Deployment/big", "", "a2", cpus("3")), "", "NeedsNode", "cpu"},
		"others take the room": {newWorld(aks, "a1", "a2").db("ceph", "a1", cpus("2")).run("Deployment/x", "", "a1 a2", cpus("1500m")), "", "NeedsNode", "cpu"},
		"the disk moves first": {newWorld(aks, "a1", "a2").db("disk", "a1", cpus("2")).run("Deployment/x", "", "a1 a2", cpus("1500m")), "", "Recovers 1m30s healthy", ""},
		"one node":             {newWorld(eks, "a1").db("disk", "a1"), "", "NeedsNode", ""},
		"one node of metal":    {newWorld(metal, "a1").db("disk", "a1").failingOver("disk"), "", "NeedsPerson", sayOff},
		"a pool to grow":       {usual(eks).db("disk", "c1").labelled("eks.amazonaws.com/nodegroup", "main"), "", "NeedsNode", "aws eks"},
		"Karpenter":            {usual(eks).db("disk", "c1").labelled(nodepools.KarpenterLabel, "main"), "", "NeedsNode", "Karpenter should add one"},
		"Cluster Autoscaler": {usual(eks).db("disk", "c1").and(func(w *world) {
			w.View.Add(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: cluster.StatusConfigMapName}, Data: map[string]string{"status": "nodeGroups: [{name: main}]"}})
		}), "", "NeedsNode", "Cluster Autoscaler may add one"},
		"Unmoor's scaler": {usual(eks).db("pinned", "a1", cpus("4")).run("Deployment/x", "", "a2 b1 b2 c1", cpus("1")).and(func(w *world) {
			pool, node := &api.ScalingPool{ObjectMeta: metav1.ObjectMeta{Name: "main"}}, w.View.Nodes["a1"]
			pool.Status = api.ScalingPoolStatus{Max: 5, Zones: []string{"a"}, Instances: []api.Instance{{NodeName: "a1", ProviderID: node.Spec.ProviderID, State: api.InstanceRunning}}}
			pool.Status.Template.Allocatable = node.Status.Allocatable
			w.View.Add(pool)
		}), "", "NeedsNode", "once the cloud has delivered"},

		"a zone's disk":      {usual(eks).db("disk", "a1 b1 c1"), "zone/a", "NeedsNode", "until the zone is back"},
		"a zone's share":     {usual(eks).db("share", "a1 b1 c1"), "zone/a", "Recovers 1m0s healthy", ""},
		"a hold on data":     {newWorld(eks, "a1", "a2", "a3", "b1", "b2").db("local", "a1 b1 b2").releasing(), "zone/a", "NeedsPerson", "Most nodes"},
		"a hold on detaches": {newWorld(eks, "a1", "a2", "a3", "b1").db("ceph", "a1"), "zone/a", "Recovers 7m55s", "Most nodes"},
		"a limit": {usual(metal).db("disk", "a1 a2").failingOver("disk").and(func(w *world) {
			w.Settings.PerHour = 1
			w.View.Volumes["data-db-0"].Spec.NodeAffinity, w.View.Volumes["data-db-1"].Spec.NodeAffinity = nil, nil
		}), "zone/a", "Recovers 1h", ""},
		"a limit on repairs":  {usual(eks).db("pinned", "a1 a2 b1 b2 c1").and(func(w *world) { w.Settings.PerHour = 1 }), "zone/a", "Recovers 1h", "--max-repairs-per-hour"},
		"no limit on repairs": {usual(eks).db("pinned", "a1 a2 b1 b2 c1"), "zone/a", "Recovers 1m10s healthy", ""},

		"Unmoor has a second replica":   {usual(eks).db("disk", "a1").unmoorOn("a1 b1"), "", "Recovers 1m30s healthy", ""},
		"Unmoor's only pod":             {usual(eks).db("disk", "a1").unmoorOn("a1"), "", "Recovers 3m25s", "Unmoor is lost with it"},
		"Unmoor's only pod has no node": {usual(metal).db("disk", "a1").failingOver("disk").unmoorOn("a1", onA1), "", "NeedsPerson", "no node to run on"},
		"a new Unmoor saw no Node go":   {usual(eks).db("pinned", "a1").unmoorOn("a1"), "", "NeedsPerson", ""},
		"a second CSI controller":       {usual(eks).db("disk", "a1").attacherOn("a1 b1"), "", "Recovers 1m30s healthy", ""},
		"the only CSI controller":       {usual(eks).db("disk", "a1").attacherOn("a1"), "", "Recovers 1m30s", "ebs.csi.aws.com is lost with it"},
		"a CSI controller with no node": {usual(eks).db("disk", "a1").attacherOn("a1", onA1), "", "NeedsNode", "controller"},

		"its operator":                  {usual(eks).run("Cluster/pg", "disk", "a1").run("Deployment/cnpg-controller-manager", "", "a1"), "", "Recovers 2m15s", "Its operator, deployment/apps/cnpg"},
		"a share's server moves":        {usual(eks).sharing("disk"), "node/b1", "Recovers 1m30s", "share hangs while pod apps/nfs-0"},
		"a share's server is stuck":     {usual(eks).sharing("local"), "node/b1", "NeedsPerson", "share hangs while pod apps/nfs-0"},
		"a share's server has no claim": {usual(eks).sharing(""), "", "Recovers 2m10s", "cannot see whether its data follows"},
		"it serves its node's files":    {usual(eks).sharing("", exportsHostPath), "", "StartsEmpty 2m10s", "without the files of volume exports"},

		"a node serves the share":    {usual(metal).run("Deployment/web", "share", "a1").servedBy("b1", "data-web-0"), "", "NeedsPerson", "served by node b1"},
		"its own node serves it":     {usual(eks).db("share", "a1").servedBy("a1", "data-db-0"), "", "NeedsPerson", "served by node a1"},
		"a node's share is given up": {usual(eks).db("pinned", "a1").servedBy("a1", "data-db-0").annotate("pinned", pins.OnNodeLoss, pins.Recreate), "", "StartsEmpty 6m0s", ""},

		"a deleted disk":  {usual(eks).db("disk", "a1").and(func(w *world) { w.View.Volumes["data-db-0"].DeletionTimestamp = &longAgo }), "", "NeedsPerson", "attaches it to no other node"},
		"a deleted claim": {usual(eks).db("disk", "a1").and(func(w *world) { w.dbClaim().DeletionTimestamp = &longAgo }), "", "NeedsPerson", "deleted"},
		"a volume's finalizer": {usual(eks).db("pinned", "a1").and(func(w *world) {
			w.View.Volumes["data-db-0"].Finalizers = []string{"kubernetes.io/pv-protection", "example.com/backup"}
		}), "", "NeedsPerson", "example.com/backup"},
		"a claim's finalizer": {usual(eks).db("local", "a1 a2 b1").releasing().and(func(w *world) {
			w.dbClaim().Finalizers = []string{"kubernetes.io/pvc-protection", "example.com/backup"}
		}), "", "NeedsPerson", "example.com/backup"},

		"no Unmoor: a disk":  {usual(eks).db("disk", "a1").and(absent), "", "Recovers 7m55s healthy", ""},
		"no Unmoor: a pin":   {usual(eks).db("pinned", "a1").and(absent), "", "NeedsPerson", "With Unmoor acting"},
		"a dry run":          {usual(metal).db("disk", "a1").failingOver("disk").and(dryRun), "", "NeedsPerson", "--dry-run"},
		"a dry run: release": {usual(eks).db("local", "a1 a2 b1").releasing().and(dryRun), "", "NeedsPerson", "--dry-run"},
		"a pause": {usual(eks).db("pinned", "a1").and(func(w *world) {
			w.View.Namespaces["own"].Annotations = map[string]string{pins.PausedAnnotation: "true"}
		}), "", "NeedsPerson", "paused"},
		"a switch":          {usual(eks).db("pinned", "a1").and(func(w *world) { w.Settings.Disabled = []pins.Action{pins.RewriteAffinity} }), "", "NeedsPerson", "--rewrite-affinity=false"},
		"another namespace": {usual(eks).db("pinned", "a1").and(func(w *world) { w.Settings.Namespaces = labels.SelectorFromSet(labels.Set{"team": "x"}) }), "", "NeedsPerson", "leaves claim data-db-0 alone"},
		"an ignored disk":   {usual(eks).db("disk", "a1").annotate("disk", pins.OnNodeLoss, pins.Ignore), "", "Recovers 7m55s", "leaves claim data-db-0 alone"},

		"down already":         {usual(eks).db("local", "gone", objects.OnNode("")), "node/b1", "NeedsPerson", "down already"},
		"down, for a node":     {usual(eks).db("disk", "a1", objects.OnNode(""), cpus("9")), "", "NeedsNode", "down already"},
		"down, being repaired": {usual(eks).run("Deployment/web", "local", "gone", objects.OnNode("")).annotate("local", pins.OnNodeLoss, pins.Recreate), "", "StartsEmpty", "down already"},
		"an ordered set is ill": {usual(eks).db("disk", "a1 b1").and(func(w *world) {
			w.View.StatefulSets[cluster.Key{Namespace: "apps", Name: "db"}].Spec.PodManagementPolicy = appsv1.OrderedReadyPodManagement
			w.View.Pods.Get(cluster.Key{Namespace: "apps", Name: "db-0"}).Ready = false
		}), "", "NeedsPerson", "db-0 is not Ready"},
	} {
		t.Run(name, func(t *testing.T) {
			row := test.world.lose(t, test.lose).Rows[0]
			got := string(row.Outcome)
			if row.Down > 0 {
				got += " " + strings.SplitAfter(row.Down.String(), "h")[0]
			}
			if row.Healthy {
				got += " healthy"
			}
			said := fmt.Sprintln(row.Workload, row.Message, row.Command)
			if got != test.want || !strings.Contains(said, test.says) {
				t.Errorf("got %s: %swant %s, and %q", got, said, test.want, test.says)
			}
		})
	}
}

func TestTheWorstComeFirst(t *testing.T) {
	w := usual(eks).releasing().run("StatefulSet/a", "disk", "a1").run("StatefulSet/b", "disk", "a1 a1").run("StatefulSet/c", "local", "a1 a2 b1").
		run("StatefulSet/d", "disk", "a1 c1").run("StatefulSet/e", "local", "b2").unmoorOn("b1").attacherOn("a2 a2")
	result, got := w.lose(t, ""), ""
	for _, row := range result.Rows {
		got += fmt.Sprintln(row.Workload, row.Outcome, row.Loss)
	}
	if want := `statefulset/apps/e NeedsPerson node/b2
statefulset/apps/d NeedsNode node/c1
statefulset/apps/c StartsEmpty node/a1
statefulset/apps/b Recovers node/a1
statefulset/apps/a Recovers node/a1
`; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	if notes := result.Notes; len(notes) != 2 || !strings.Contains(notes[0], "node a2 stops the controller") || !strings.Contains(notes[1], "node b1 stops Unmoor") {
		t.Errorf("the notes are %q", notes)
	}
}

func TestALossThatCannotBe(t *testing.T) {
	for lose, want := range map[string]string{
		"node/z9": "no such node; the nodes are a1, a2, b1, …", "zone/z": "the zones are a, b, c", "a1": "want node/NAME", "node/": "want node/NAME", "rack/1": "want node/NAME",
	} {
		if _, err := Make(usual(eks).Input, lose); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", lose, err, want)
		}
	}
	if _, err := Make(newWorld(eks).Input, ""); err == nil {
		t.Error("a cluster without nodes passes")
	}
}
