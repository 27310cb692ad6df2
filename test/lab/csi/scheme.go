package csi

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

// Each new provisioner adds the core kinds to client-go's global scheme, which has them already. That
// write would race with every other lab in the process, so it is skipped.
func init() {
	add := corev1.AddToScheme
	corev1.AddToScheme = func(target *runtime.Scheme) error {
		if target == scheme.Scheme {
			return nil
		}
		return add(target)
	}
}
