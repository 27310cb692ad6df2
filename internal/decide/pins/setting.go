package pins

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/terminal"
)

// kind is what kubectl calls a kind of object.
type kind string

const (
	claimKind     kind = "pvc"
	volumeKind    kind = "pv"
	classKind     kind = "storageclass"
	podKind       kind = "pod"
	setKind       kind = "statefulset"
	nodeKind      kind = "node"
	namespaceKind kind = "namespace"
)

var kindWords = map[kind]string{claimKind: "claim", volumeKind: "volume", classKind: "StorageClass", setKind: "StatefulSet"}

// Setting is an annotation that a user has put on an object.
type Setting struct {
	Key, Value string

	kind            kind
	namespace, name string
}

// String is as in "unmoor.io/on-node-loss=release on StorageClass local".
func (s Setting) String() string { return fmt.Sprintf("%s=%.40s on %s", s.Key, s.Value, s.object()) }

// Object is KIND/NAME or KIND/NAMESPACE/NAME.
func (s Setting) Object() string { return string(s.kind) + "/" + s.path() }

func (s Setting) object() string { return cmp.Or(kindWords[s.kind], string(s.kind)) + " " + s.path() }

func (s Setting) path() string {
	if s.namespace == "" {
		return s.name
	}
	return s.namespace + "/" + s.name
}

func (s Setting) editCommand() string {
	if s.namespace == "" {
		return terminal.Command("kubectl", "edit", string(s.kind), s.name)
	}
	return terminal.Command("kubectl", "edit", string(s.kind), s.name, "-n", s.namespace)
}

// settings are one annotation on each object that can have it for a claim. One that is not set is zero.
type settings [4]Setting

const (
	ofVolume = iota
	ofClass
	ofClaim
	// ofClaimsClass is the class that the claim names, which need not be its volume's.
	ofClaimsClass
)

// settingsOf takes a nil volume.
func settingsOf(view *cluster.View, key string, claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) (all settings) {
	read := func(place int, kind kind, object *metav1.ObjectMeta) {
		if value := object.Annotations[key]; value != "" {
			all[place] = Setting{Key: key, Value: value, kind: kind, namespace: object.Namespace, name: object.Name}
		}
	}
	readClass := func(place int, name string) {
		if class := view.Classes[name]; class != nil {
			read(place, classKind, &class.ObjectMeta)
		}
	}
	read(ofClaim, claimKind, &claim.ObjectMeta)
	readClass(ofClaimsClass, storagehelpers.GetPersistentVolumeClaimClass(claim))
	if volume != nil {
		read(ofVolume, volumeKind, &volume.ObjectMeta)
		readClass(ofClass, storagehelpers.GetPersistentVolumeClass(volume))
	}
	return all
}

// with returns the first that has the value.
func (all settings) with(value string) Setting {
	for _, setting := range all {
		if setting.Value == value {
			return setting
		}
	}
	return Setting{}
}
