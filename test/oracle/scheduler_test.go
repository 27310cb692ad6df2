package oracle

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-helpers/storage/ephemeral"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/binaries"
	"unmoor.io/unmoor/test/oracle/scenario"
)

// scheduler asks the real kube-scheduler which nodes accept a pod. It is that scheduler's extender, so it
// is handed every node that passed the filters, and can steer the pod without changing its spec.
type scheduler struct {
	*lab.Lab
	// questions holds the open ones, by the pod's questionKey annotation.
	questions sync.Map
	asked     atomic.Int64
}

type question struct {
	// wanted is where the pod goes if that node accepts it.
	wanted string
	answer chan answer
}

type answer struct {
	accepting []string
	// message is the scheduler's, if no node accepts the pod.
	message string
}

const questionKey = "example.com/question"

// Preemption is off, and the extender binds without writing anything: the scheduler's cache keeps the pod all the same.
const schedulerConfig = `
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: %q, qps: 5000, burst: 5000}
leaderElection: {leaderElect: false}
parallelism: 1
percentageOfNodesToScore: 100
profiles:
- plugins: {multiPoint: {disabled: [{name: DefaultPreemption}]}}
extenders:
- {urlPrefix: %q, filterVerb: filter, bindVerb: bind, nodeCacheCapable: true, httpTimeout: 2m}
`

func startScheduler(t *testing.T) *scheduler {
	s := &scheduler{Lab: lab.New(t, lab.Options{
		NoControllerManager: true, NoScheduler: true, NoKubelets: true,
		APIServerFlags: []string{
			// Without these plugins a pod may state its own priority and overhead.
			"--disable-admission-plugins=Priority,RuntimeClass",
			// The rest only save CPU.
			"--disable-admission-plugins=LimitRanger,ResourceQuota,PodSecurity,DefaultTolerationSeconds,DefaultStorageClass",
			"--enable-priority-and-fairness=false", "--runtime-config=events.k8s.io/v1=false,/v1/events=false",
		},
	})}
	for _, namespace := range scenario.Namespaces() {
		s.Create(t, namespace)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/filter", s.filter)
	mux.HandleFunc("/bind", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") })
	extender := httptest.NewServer(mux)
	t.Cleanup(extender.Close)

	config := filepath.Join(s.Dir, "scheduler.yaml")
	lab.Must(t, os.WriteFile(config, fmt.Appendf(nil, schedulerConfig, s.Kubeconfig, extender.URL), 0o600))
	program, err := binaries.Find("kube-scheduler")
	lab.Must(t, err)
	_, err = s.Spawn("kube-scheduler", []string{"GOGC=200"}, program, "--config="+config, "--secure-port=0")
	lab.Must(t, err)

	factory := informers.NewSharedInformerFactoryWithOptions(s.Clientset, 0,
		informers.WithTweakListOptions(func(options *metav1.ListOptions) { options.FieldSelector = "spec.nodeName=" }))
	_, err = factory.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(pod any) { s.noteRefusal(pod.(*corev1.Pod)) },
		UpdateFunc: func(_, pod any) { s.noteRefusal(pod.(*corev1.Pod)) },
	})
	lab.Must(t, err)
	factory.Start(t.Context().Done())
	return s
}

func (s *scheduler) take(pod *metav1.ObjectMeta) (question, bool) {
	open, ok := s.questions.LoadAndDelete(pod.Annotations[questionKey])
	if !ok {
		return question{}, false
	}
	return open.(question), true
}

func (s *scheduler) filter(w http.ResponseWriter, r *http.Request) {
	var args struct {
		Pod       metav1.PartialObjectMetadata
		NodeNames []string
	}
	if err := json.NewDecoder(r.Body).Decode(&args); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	result := struct{ NodeNames []string }{[]string{}}
	if q, ok := s.take(&args.Pod.ObjectMeta); ok {
		if slices.Contains(args.NodeNames, q.wanted) {
			result.NodeNames = []string{q.wanted}
		}
		q.answer <- answer{accepting: args.NodeNames}
	}
	_ = json.NewEncoder(w).Encode(result)
}

// noteRefusal answers for a pod that no node accepts, about which the extender is not asked.
func (s *scheduler) noteRefusal(pod *corev1.Pod) {
	if slices.Contains(pod.Spec.SchedulingGates, claimsGate) {
		return
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && (condition.Reason != corev1.PodReasonSchedulingGated || len(pod.Spec.SchedulingGates) > 0) {
			if q, ok := s.take(&pod.ObjectMeta); ok {
				q.answer <- answer{message: condition.Message}
			}
		}
	}
}

// claimsGate holds a pod back until the claims of its ephemeral volumes exist.
var claimsGate = corev1.PodSchedulingGate{Name: "example.com/claims"}

// ask offers the pod to the scheduler. It stays if the wanted node accepts it, and is otherwise taken back.
func (s *scheduler) ask(ctx context.Context, pod *corev1.Pod, wanted string, pause time.Duration) (answer, error) {
	id, q := strconv.FormatInt(s.asked.Add(1), 10), question{wanted, make(chan answer, 1)}
	pod = pod.DeepCopy()
	pod.Annotations = map[string]string{questionKey: id}
	s.questions.Store(id, q)
	created, err := s.submit(ctx, pod, pause)
	if err != nil {
		return answer{}, err
	}
	select {
	case a := <-q.answer:
		if slices.Contains(a.accepting, wanted) {
			return a, nil
		}
		return a, s.remove(ctx, created...)
	case <-time.After(lab.Patience):
		return answer{}, fmt.Errorf("the scheduler has not tried pod %s", pod.Name)
	}
}

// submit creates the pod and, as the controller would, the claims of its ephemeral volumes.
func (s *scheduler) submit(ctx context.Context, pod *corev1.Pod, pause time.Duration) ([]client.Object, error) {
	created := []client.Object{pod}
	if len(pod.Spec.SchedulingGates) > 0 || !slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Ephemeral != nil }) {
		time.Sleep(pause)
		return created, s.CreateAll(ctx, pod)
	}
	pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{claimsGate}
	if err := s.CreateAll(ctx, pod); err != nil {
		return nil, err
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.Ephemeral != nil {
			created = append(created, &corev1.PersistentVolumeClaim{
				ObjectMeta: metav1.ObjectMeta{
					Namespace: pod.Namespace, Name: ephemeral.VolumeClaimName(pod, &volume),
					OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))},
				},
				Spec: volume.Ephemeral.VolumeClaimTemplate.Spec,
			})
		}
	}
	if err := s.CreateAll(ctx, created[1:]...); err != nil {
		return nil, err
	}
	time.Sleep(pause)
	return created, s.Client.Patch(ctx, pod, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"schedulingGates":null}}`)))
}

func (s *scheduler) remove(ctx context.Context, objects ...client.Object) error {
	for _, object := range objects {
		if err := s.Client.Delete(ctx, object, client.GracePeriodSeconds(0)); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// insist asks until the answer is the expected one, since the scheduler's caches lag behind the API server.
// It returns the last answer.
func (s *scheduler) insist(ctx context.Context, pod *corev1.Pod, wanted string, expected func(answer) bool) (a answer, err error) {
	for _, pause := range []time.Duration{0, 100 * time.Millisecond, time.Second, 5 * time.Second} {
		if a, err = s.ask(ctx, pod, wanted, pause); err != nil || expected(a) {
			break
		}
	}
	return a, err
}
