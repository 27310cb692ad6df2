package upgrade_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/kubelet"
	"unmoor.io/unmoor/test/lab/objects"
)

// The release is killed between a detach's two deletes, and with its taint on a node that later returns.
// Kubernetes alone would leave the deleted Node's disk attached for longer than this test waits.
func TestFailoversThatTheReleaseWasKilledInAreFinished(t *testing.T) {
	program, _ := buildRelease(t, latestRelease)
	ctx, l := t.Context(), lab.New(t, lab.Options{
		Install: true, Kubelets: kubelet.Options{ReportVolumesInUse: true}, ControllerManagerFlags: []string{"--attach-detach-reconcile-sync-period=1s"},
	})
	namespace := l.NewNamespace(t)
	deleted, stopped := lab.Machine("deleted", zone, "for=deleted"), lab.Machine("stopped", zone, "for=stopped")
	stopped.ProviderID = "aws:///" + zone + "/i-0123456789abcdef0"
	lab.Must(t, errors.Join(l.Kubelets.AddNode(ctx, deleted), l.Kubelets.AddNode(ctx, stopped)))
	volumes := map[string]*corev1.PersistentVolume{}
	for _, name := range []string{deleted.NodeName, stopped.NodeName} {
		l.Create(t, objects.StatefulSet(objects.Pod(namespace, name, objects.Selecting("for", name)), 1, csi.ClassEBS))
		lab.Eventually(t, name+" runs", func() error { return l.PodRunning(ctx, namespace, name+"-0") })
		volumes[name] = l.AwaitBound(t, namespace, "data-"+name+"-0")
		lab.Must(t, l.Kubelets.AddNode(ctx, lab.Machine("after-"+name, zone, "for="+name)))
	}
	node := &corev1.Node{}
	tainted := func() (bool, error) {
		err := l.Client.Get(ctx, client.ObjectKey{Name: stopped.NodeName}, node)
		return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeOutOfService }), err
	}

	var cutOff atomic.Bool
	proxy := l.Proxy(t)
	proxy.Add(apiproxy.Hook{Before: func(request apiproxy.Request) apiproxy.Fault {
		if request.Verb != "delete" || request.Resource != "volumeattachments" {
			return apiproxy.Fault{}
		}
		cutOff.Store(true)
		return apiproxy.Fault{Status: http.StatusServiceUnavailable}
	}})
	released := l.Run(t, lab.UnmoorOptions{
		Program: program, Proxy: proxy, NoWebhook: true, Flags: append([]string{"--detach-from-gone-nodes", "--taint-out-of-service"}, flags...),
	})
	l.Kubelets.Forget(deleted.ProviderID)
	lab.Must(t, l.Kubelets.HaltNode(ctx, stopped.NodeName))
	lab.Must(t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		if _, err := tainted(); err != nil {
			return err
		}
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "node.cloudprovider.kubernetes.io/shutdown", Effect: corev1.TaintEffectNoSchedule})
		return l.Client.Update(ctx, node)
	}))
	lab.Eventually(t, "the release is halfway through both", func() error {
		if is, err := tainted(); !is || !cutOff.Load() {
			return errors.Join(err, fmt.Errorf("tainted: %t; at the detach: %t", is, cutOff.Load()))
		}
		return nil
	})
	released.Kill()

	l.Run(t, lab.UnmoorOptions{NoWebhook: true, Flags: flags})
	for name, volume := range volumes {
		lab.Eventually(t, name+" runs on the next node, with its disk", func() error {
			if nodes := l.Storage.AttachedTo(volume); !slices.Equal(nodes, []string{"after-" + name}) {
				return fmt.Errorf("its disk is attached to %v", nodes)
			}
			return l.PodRunning(ctx, namespace, name+"-0")
		})
	}
	if is, err := tainted(); !is {
		t.Fatalf("the taint went while the node was down (%v)", err)
	}
	lab.Must(t, l.Kubelets.AddNode(ctx, stopped))
	lab.Eventually(t, "the release's taint is removed", func() error {
		if is, err := tainted(); is || err != nil {
			return errors.Join(err, errors.New("it is still there"))
		}
		return nil
	})
}
