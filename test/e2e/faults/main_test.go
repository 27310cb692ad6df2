// Package faults_test checks that one bad thing, such as an object, a request or a restore, stops nothing else.
// The tests take turns, since each runs Unmoor for the whole cluster.
package faults_test

import (
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/objects"
)

var shared *lab.Lab

func TestMain(m *testing.M) {
	lab.Main(m, lab.Options{NoScheduler: true, NoKubelets: true, NoStorage: true, Values: []string{"scaler.mode=companion"}}, &shared)
}

func flags(more ...string) []string {
	return append([]string{"--leader-elect=false", "--node-gone-grace=0s"}, more...)
}

// staleClaim names a node that is gone, and has no provisioner that would clear it.
func staleClaim(namespace string) *corev1.PersistentVolumeClaim {
	return objects.ClaimOn(namespace, "data", "none", "gone")
}

func stripped(claim *corev1.PersistentVolumeClaim) error {
	if claim.Annotations[pins.SelectedNode] != "" {
		return errors.New("the claim still names its node")
	}
	return nil
}

func awaitStripped(t *testing.T, l *lab.Lab, namespace string) {
	t.Helper()
	lab.Eventually(t, "the claim is stripped", func() error {
		claim := objects.Claim(namespace, "data", "none")
		return errors.Join(l.Refresh(t.Context(), claim), stripped(claim))
	})
}

func awaitMetric(t *testing.T, replica *lab.Unmoor, want float64, name string, labels ...string) {
	t.Helper()
	lab.Eventually(t, fmt.Sprint(name, labels, " is ", want), func() error {
		metrics, err := replica.Metrics(t.Context())
		if err == nil && (len(metrics.Select(name, labels...)) == 0 || metrics.Sum(name, labels...) != want) {
			err = fmt.Errorf("it is %v", metrics.Select(name))
		}
		return err
	})
}
