package webhook

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"unmoor.io/unmoor/internal/decide/pins"
)

const (
	probeAnnotation = "unmoor.io/probe"
	probeSent       = "sent"
	probeAnswered   = "answered"

	probeEvery   = 30 * time.Second
	probeTimeout = 10 * time.Second
	// firstProbe doubles after each failure, up to probeEvery.
	firstProbe = time.Second
)

// prober shows whether the API server reaches the webhook, which failing open would hide.
// It asks for a dry-run create and looks for the handler's mark on the answer.
type prober struct {
	writer    client.Writer
	namespace string
	log       logr.Logger
	success   prometheus.Gauge
}

func newProber(writer client.Writer, namespace string, log logr.Logger) *prober {
	return &prober{writer: writer, namespace: namespace, log: log, success: prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "unmoor_webhook_probe_success",
		Help: "1 if the API server passed the latest dry-run probe through the webhook.",
	})}
}

func (p *prober) NeedLeaderElection() bool { return false }

func (p *prober) Start(ctx context.Context) error {
	if err := metrics.Registry.Register(p.success); err != nil {
		return fmt.Errorf("register the probe's metric: %w", err)
	}
	defer metrics.Registry.Unregister(p.success)
	for pause, retry := firstProbe, firstProbe; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		if err := p.probe(ctx); err == nil {
			p.success.Set(1)
			pause, retry = probeEvery, firstProbe
		} else if ctx.Err() == nil {
			p.success.Set(0)
			p.log.Info("The webhook's probe failed; the controller still repairs", "cause", err.Error())
			pause, retry = retry, min(2*retry, probeEvery)
		}
	}
}

func (p *prober) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	claim := probeClaim(p.namespace)
	if err := p.writer.Create(ctx, claim, client.DryRunAll); err != nil {
		return fmt.Errorf("dry-run a claim: %w", err)
	}
	if claim.Annotations[probeAnnotation] != probeAnswered {
		return errors.New("the API server did not call the webhook, or got no answer from it")
	}
	return nil
}

// probeClaim meets the webhook's match conditions. It is a claim, since the webhook for volumes can be off.
func probeClaim(namespace string) *corev1.PersistentVolumeClaim {
	const name = "unmoor-probe"
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, GenerateName: name + "-",
			Annotations: map[string]string{probeAnnotation: probeSent, pins.SelectedNode: name},
		},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Mi")}},
		},
	}
}
