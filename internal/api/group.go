// Package api defines Unmoor's custom resources.
//
// +groupName=unmoor.io
// +versionName=v1alpha1
// +kubebuilder:object:generate=true
package api

import (
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
)

// GroupVersion is where the API server serves them.
var GroupVersion = schema.GroupVersion{Group: "unmoor.io", Version: "v1alpha1"}

// Scheme returns the one scheme with Kubernetes' built-in kinds and Unmoor's own. Add nothing to it.
var Scheme = sync.OnceValue(func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	scheme.AddKnownTypes(GroupVersion, &NodeOutage{}, &NodeOutageList{}, &ScalingPool{}, &ScalingPoolList{}, &VolumeRepair{}, &VolumeRepairList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return scheme
})
