package install_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/binaries"
	"unmoor.io/unmoor/test/lab/fakeaws"
	"unmoor.io/unmoor/test/lab/fakecloud"
	"unmoor.io/unmoor/test/lab/objects"
)

func TestMonitoring(t *testing.T) {
	cloud := fakeaws.Start(shared.Kubelets)
	installScaler(t, "standalone", cloud, "--scale-down-unneeded-time=1s", "--scan-interval=1s", "--cloud-read-lag=1s", "--node-delete-delay-after-taint=1s")
	namespace := shared.NewNamespace(t)
	// The smaller pool is tried first, and fails.
	for name, size := range map[string]fakecloud.Size{"spot": fakecloud.Medium, "on-demand": fakecloud.Large} {
		cloud.AddPool(fakecloud.Pool{Name: name, Max: 3, Size: size, Labels: map[string]string{"job": namespace}})
	}
	cloud.SetTrouble("spot", fakecloud.Trouble{Shortage: fakecloud.NoCapacity})
	replica := start(t, lab.UnmoorOptions{Env: cloud.Env()})
	server := startPrometheus(t, replica.MetricsAddress)

	// A day's work, so that every panel has something to show.
	stageTrouble(t, namespace)
	awaitWebhook(t)
	volume := boundPinnedVolume(t)
	claim := staleClaim(namespace)
	shared.Create(t, claim)
	pod := stuckPod(t, namespace, claim.Name)
	awaitUnpinned(t, volume)
	lab.Eventually(t, "the pod runs", func() error { return shared.PodRunning(t.Context(), namespace, pod.Name) })
	// The claim goes too, since a node that holds local data is kept.
	lab.Must(t, errors.Join(shared.Client.Delete(t.Context(), pod), shared.Client.Delete(t.Context(), claim)))
	awaitMetric(t, replica, "unmoor_machines_removed_total")
	checkRights(t, replica)

	t.Run("every query of the dashboard has an answer", func(t *testing.T) {
		for _, query := range dashboardQueries(t) {
			lab.Eventually(t, query+" has an answer", func() error {
				return server.answers(t, strings.NewReplacer("$__rate_interval", "5m", "$__range", "6h").Replace(query))
			})
		}
	})
	t.Run("every series that an alert reads exists", func(t *testing.T) {
		// Errors, which the day lacked, are the exception.
		selectors := regexp.MustCompile(`(unmoor|leader_election)_\w+(\{(name|verdict)=[^}]*\})?`).FindAllString(string(read(t, chart, "files/alerts.yaml")), -1)
		for _, selector := range selectors {
			lab.Eventually(t, selector+" exists", func() error { return server.answers(t, selector) })
		}
	})
	t.Run("the documented metrics are those served", func(t *testing.T) {
		documented := map[string]string{}
		for _, row := range regexp.MustCompile("(?m)^\\| `(unmoor_\\w+)` \\| (\\w+) \\|([^|]*)\\|").FindAllStringSubmatch(string(read(t, root, "docs/reference.md")), -1) {
			documented[row[1]] = describe(row[2], regexp.MustCompile(`\w+`).FindAllString(row[3], -1))
		}
		served := server.metrics(t)
		lab.Must(t, replica.Terminate(t.Context()))
		install(t, "scaler.mode=delegate")
		delegate := startPrometheus(t, start(t, lab.UnmoorOptions{}).MetricsAddress)
		lab.Eventually(t, "the delegate's metric is scraped", func() error { return delegate.answers(t, "unmoor_node_requests_total") })
		// A vector shows its labels only once it has a series, so the busy replica's description wins.
		all := delegate.metrics(t)
		maps.Copy(all, served)
		if diff := cmp.Diff(documented, all); diff != "" {
			t.Errorf("docs/reference.md (-) and the code (+) differ:\n%s", diff)
		}
	})
}

// stageTrouble leaves what the series that name a workload need: a pod that has waited for an hour, and a finished release.
func stageTrouble(t *testing.T, namespace string) {
	t.Helper()
	release := &api.VolumeRepair{
		ObjectMeta: metav1.ObjectMeta{Name: namespace},
		Spec:       api.VolumeRepairSpec{Action: "ReleaseClaim", LostNode: "gone", Claim: api.ClaimReference{Namespace: namespace, Name: "lost", UID: "lost"}},
		Status:     api.VolumeRepairStatus{State: api.RepairSucceeded, Finished: metav1.Now()},
	}
	release.Spec.Volume.Name = "kept"
	pod := objects.Pod(namespace, "waiting", objects.Mounting("missing"))
	shared.Create(t, release, pod)
	patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"PodScheduled","status":"False","reason":"Unschedulable","lastTransitionTime":%q}]}}`,
		time.Now().Add(-time.Hour).Format(time.RFC3339))
	lab.Eventually(t, "the scheduler has tried the pod", func() error {
		if err := shared.Refresh(t.Context(), pod); err != nil || lab.Unschedulable(pod) != "" {
			return err
		}
		return errors.New("it has not")
	})
	lab.Must(t, shared.Client.Status().Patch(t.Context(), pod, client.RawPatch(types.StrategicMergePatchType, patch)))
	t.Cleanup(func() {
		lab.Must(t, errors.Join(shared.Client.Delete(context.Background(), release), shared.Client.Delete(context.Background(), pod)))
	})
}

func describe(kind string, labels []string) string {
	return kind + " " + strings.Join(slices.Sorted(slices.Values(labels)), ",")
}

func dashboardQueries(t *testing.T) []string {
	t.Helper()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	text := read(t, chart, "files/dashboard.json")
	lab.Must(t, json.Unmarshal(text, &dashboard))
	var queries []string
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	if written := strings.Count(string(text), `"expr"`); written == 0 || len(queries) != written {
		t.Fatalf("found %d of %d queries", len(queries), written)
	}
	return queries
}

// prometheus is the address of a real Prometheus.
type prometheus string

func startPrometheus(t *testing.T, target string) prometheus {
	t.Helper()
	dir := t.TempDir()
	config := filepath.Join(dir, "prometheus.yaml")
	lab.Must(t, os.WriteFile(config, fmt.Appendf(nil, "scrape_configs: [{job_name: unmoor, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]", target), 0o600))
	ports, err := shared.Ports(1)
	lab.Must(t, err)
	address := fmt.Sprint("127.0.0.1:", ports[0])
	program, err := binaries.Find("prometheus")
	lab.Must(t, err)
	process, err := shared.Spawn("prometheus", nil, program, "--config.file="+config, "--storage.tsdb.path="+dir, "--web.listen-address="+address)
	lab.Must(t, err)
	t.Cleanup(process.Kill)
	server := prometheus(address)
	lab.Eventually(t, "Prometheus scrapes Unmoor", func() error { return server.answers(t, "up == 1") })
	return server
}

// ask calls Prometheus's HTTP API.
func ask[T any](t *testing.T, server prometheus, path string) (T, error) {
	t.Helper()
	var reply struct {
		Data  T
		Error string
	}
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+string(server)+"/api/v1/"+path, nil)
	lab.Must(t, err)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return reply.Data, err
	}
	defer func() { _ = response.Body.Close() }()
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil || reply.Error == "" {
		return reply.Data, err
	}
	return reply.Data, errors.New(reply.Error)
}

func (p prometheus) answers(t *testing.T, query string) error {
	t.Helper()
	data, err := ask[struct{ Result []json.RawMessage }](t, p, "query?query="+url.QueryEscape(query))
	if err == nil && len(data.Result) == 0 {
		err = errors.New("no series")
	}
	return err
}

// metrics describes Unmoor's own metrics by name.
func (p prometheus) metrics(t *testing.T) map[string]string {
	t.Helper()
	families, err := ask[map[string][]struct{ Type string }](t, p, "metadata")
	lab.Must(t, err)
	maps.DeleteFunc(families, func(name string, _ []struct{ Type string }) bool { return !strings.HasPrefix(name, "unmoor_") })
	described := map[string]string{}
	for name, family := range families {
		labels, err := ask[[]string](t, p, "labels?match[]="+url.QueryEscape(fmt.Sprintf(`{__name__=~"%s(_count)?"}`, name)))
		lab.Must(t, err)
		described[name] = describe(family[0].Type, slices.DeleteFunc(labels, func(label string) bool {
			return label == "__name__" || label == "job" || label == "instance"
		}))
	}
	return described
}
