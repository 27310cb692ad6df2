// Package scaler_test runs the scaler on a real control plane, against each fake cloud.
package scaler_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/fakeaws"
	"unmoor.io/unmoor/test/lab/fakeazure"
	"unmoor.io/unmoor/test/lab/fakecloud"
	"unmoor.io/unmoor/test/lab/kubelet"
	"unmoor.io/unmoor/test/lab/objects"
)

const (
	poolLabel    = "test.unmoor.io/pool"
	removalTaint = "ToBeDeletedByClusterAutoscaler"
	safeToEvict  = "cluster-autoscaler.kubernetes.io/safe-to-evict"
)

var shared *lab.Lab

func TestMain(m *testing.M) {
	lab.Main(m, lab.Options{Values: chartValues("standalone"), Kubelets: kubelet.Options{PromptPodGC: true, ReportVolumesInUse: true}}, &shared)
}

func chartValues(mode string) []string {
	return []string{"scaler.mode=" + mode, "scaler.cloudProvider=aws", "scaler.nodes={0:1:any}", "aws.region=us-east-1", "webhook.enabled=false"}
}

// bed is one fake cloud and a namespace. Only one scaler runs for each cloud at a time, since the
// ScalingPools are shared.
type bed struct {
	*testing.T
	cloud     fakecloud.Cloud
	namespace string
}

func newBed(t *testing.T, cloud fakecloud.Cloud) *bed {
	t.Cleanup(cloud.Close)
	return &bed{T: t, cloud: cloud, namespace: shared.NewNamespace(t)}
}

func onBothClouds(t *testing.T, test func(*bed)) {
	t.Helper()
	onEachCloud(t, (*testing.T).Parallel, test)
}

// onBothCloudsInTurn is for tests of repairs: each Unmoor would cancel those outside its own namespaces, and forget what the other's cloud has said.
func onBothCloudsInTurn(t *testing.T, test func(*bed)) {
	t.Helper()
	onEachCloud(t, func(*testing.T) {}, test)
}

func onEachCloud(t *testing.T, prepare func(*testing.T), test func(*bed)) {
	t.Helper()
	for name, start := range map[string]func() fakecloud.Cloud{
		"aws":   func() fakecloud.Cloud { return fakeaws.Start(shared.Kubelets) },
		"azure": func() fakecloud.Cloud { return fakeazure.Start(shared.Kubelets) },
	} {
		t.Run(name, func(t *testing.T) {
			prepare(t)
			test(newBed(t, start()))
		})
	}
}

// addPool adds a pool whose nodes take only the pods that select the given group.
func (b *bed) addPool(group string, pool fakecloud.Pool) string {
	pool.Name = strings.TrimSuffix(b.namespace+"-"+group+"-"+pool.Name, "-")
	pool.Labels = map[string]string{poolLabel: b.namespace + "-" + group}
	if pool.Max == 0 {
		pool.Max = 20
	}
	b.cloud.AddPool(pool)
	b.Cleanup(func() {
		ctx := context.Background()
		lab.Must(b, client.IgnoreNotFound(shared.Client.Delete(ctx, objects.Namespace(b.namespace))))
		lab.Must(b, shared.Client.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(b.namespace), client.GracePeriodSeconds(0)))
		lab.Must(b, client.IgnoreNotFound(shared.Client.Delete(ctx, &api.ScalingPool{ObjectMeta: metav1.ObjectMeta{Name: pool.Name}})))
		for _, machine := range b.cloud.History(pool.Name) {
			if machine.NodeName != "" {
				b.retire(ctx, machine.NodeName)
			}
			shared.Kubelets.Forget(machine.ProviderID)
		}
	})
	return pool.Name
}

// retire leaves nothing for which another test's Unmoor would count the node as lost.
func (b *bed) retire(ctx context.Context, node string) {
	b.Helper()
	lab.Must(b, client.IgnoreNotFound(shared.Client.Patch(ctx, named(node), client.RawPatch(types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`)))))
	lab.Must(b, client.IgnoreNotFound(shared.Client.Delete(ctx, &api.NodeOutage{ObjectMeta: metav1.ObjectMeta{Name: node}})))
	var attachments storagev1.VolumeAttachmentList
	lab.Must(b, shared.Client.List(ctx, &attachments))
	for _, attachment := range attachments.Items {
		if attachment.Spec.NodeName == node {
			lab.Must(b, client.IgnoreNotFound(shared.Client.Delete(ctx, &attachment)))
		}
	}
}

func (b *bed) pod(group, name string, options ...objects.PodOption) *corev1.Pod {
	return objects.Pod(b.namespace, name, append(options, objects.Selecting(poolLabel, b.namespace+"-"+group))...)
}

func (b *bed) options(proxy *apiproxy.Proxy, flags ...string) lab.UnmoorOptions {
	return lab.UnmoorOptions{Env: b.cloud.Env(), Proxy: proxy, NoWebhook: true, Flags: slices.Concat(b.cloud.Flags(), []string{
		"--scaler=standalone", "--leader-elect=false", "--scan-interval=1s", "--cloud-read-lag=3s", "--node-delete-delay-after-taint=1s",
	}, flags)}
}

func (b *bed) run(flags ...string) *lab.Unmoor {
	b.Helper()
	return shared.Run(b, b.options(nil, flags...))
}

func (b *bed) calls(kind fakecloud.CallKind, pool string) []fakecloud.Call {
	return slices.DeleteFunc(b.cloud.Calls(kind), func(call fakecloud.Call) bool { return call.Pool != pool })
}

func (b *bed) noCalls(kinds ...fakecloud.CallKind) func() error {
	return func() error { return expect("the calls", len(b.cloud.Calls(kinds...)), 0) }
}

func (b *bed) status(pool string) (api.ScalingPoolStatus, error) {
	record := &api.ScalingPool{ObjectMeta: metav1.ObjectMeta{Name: pool}}
	err := shared.Refresh(b.Context(), record)
	return record.Status, err
}

func (b *bed) node(name string) (*corev1.Node, error) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	return node, shared.Refresh(b.Context(), node)
}

func (b *bed) tainted(name, key string, want bool) func() error {
	return func() error {
		node, err := b.node(name)
		if err != nil {
			return err
		}
		return expect("taint "+key+" on "+name, slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key }), want)
	}
}

// awaitNodes returns the pool's machines once all of them take pods.
func (b *bed) awaitNodes(pool string) []fakecloud.Machine {
	b.Helper()
	machines := b.cloud.Machines(pool)
	for _, machine := range machines {
		lab.Eventually(b, machine.NodeName+" is ready", b.tainted(machine.NodeName, corev1.TaintNodeNotReady, false))
	}
	return machines
}

func (b *bed) awaitRunning(pods ...*corev1.Pod) {
	b.Helper()
	for _, pod := range pods {
		lab.Eventually(b, pod.Name+" runs", func() error { return shared.PodRunning(b.Context(), pod.Namespace, pod.Name) })
		lab.Must(b, shared.Refresh(b.Context(), pod))
	}
}

func (b *bed) awaitEvent(about client.Object, reason, text string) {
	b.Helper()
	lab.Eventually(b, fmt.Sprintf("%s has a %s Event that says %q", about.GetName(), reason, text), func() error {
		events, err := shared.Events(b.Context(), about, reason)
		if err != nil {
			return err
		}
		var messages []string
		for _, event := range events {
			if strings.Contains(event.Message, text) {
				return nil
			}
			messages = append(messages, event.Message)
		}
		return fmt.Errorf("it has %q", messages)
	})
}

func (b *bed) awaitMetric(unmoor *lab.Unmoor, want float64, name string, labels ...string) {
	b.Helper()
	lab.Eventually(b, fmt.Sprint(name, labels, " is ", want), func() error {
		metrics, err := unmoor.Metrics(b.Context())
		if err != nil {
			return err
		}
		return expect(name, metrics.Sum(name, labels...), want)
	})
}

func (b *bed) awaitSize(pool string, want int32) {
	b.Helper()
	lab.Eventually(b, fmt.Sprint(pool, " has size ", want), func() error { return expect("the size", b.cloud.Desired(pool), want) })
}

// check reports a mismatch and goes on.
func (b *bed) check(err error) {
	b.Helper()
	if err != nil {
		b.Error(err)
	}
}

func expect[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}

func named(node string) *corev1.Node { return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}} }

func record(pool string) *api.ScalingPool {
	return &api.ScalingPool{ObjectMeta: metav1.ObjectMeta{Name: pool}}
}
