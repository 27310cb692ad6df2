package cluster

import (
	"maps"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// table is one of a View's fields, whatever its types.
type table interface {
	holds(object client.Object) bool
	Namespaced() bool
	// trim returns nil for an object that the view leaves out.
	trim(object client.Object) client.Object
	// Put stores a trimmed copy.
	Put(view *View, object client.Object)
	Remove(view *View, object client.Object)
	Has(view *View, object client.Object) bool
	reset(view *View)
	// Unshare gives the view a copy of its own.
	Unshare(view *View)
	// Move points one view at the objects of another, without a copy.
	Move(from, to *View)
}

// mapTable is the table of a kind that is stored as its trimmed self.
type mapTable[K comparable, V any, O objectOf[V]] struct {
	field   func(*View) *map[K]*V
	key     func(client.Object) K
	trimmed func(O) O
}

type objectOf[V any] interface {
	*V
	client.Object
}

func tableOf[K comparable, V any, O objectOf[V]](field func(*View) *map[K]*V, key func(client.Object) K, trim func(O) O) table {
	return mapTable[K, V, O]{field: field, key: key, trimmed: trim}
}

func (t mapTable[K, V, O]) holds(object client.Object) bool {
	_, ok := object.(O)
	return ok
}

func (t mapTable[K, V, O]) Namespaced() bool {
	return reflect.TypeFor[K]() == reflect.TypeFor[Key]()
}

func (t mapTable[K, V, O]) trim(object client.Object) client.Object {
	if trimmed := t.trimmed(object.(O)); trimmed != nil {
		return trimmed
	}
	return nil
}

func (t mapTable[K, V, O]) Put(view *View, object client.Object) {
	if trimmed := t.trimmed(object.(O)); trimmed != nil {
		(*t.field(view))[t.key(object)] = trimmed
	} else {
		t.Remove(view, object)
	}
}

func (t mapTable[K, V, O]) Remove(view *View, object client.Object) {
	delete(*t.field(view), t.key(object))
}

func (t mapTable[K, V, O]) Has(view *View, object client.Object) bool {
	return (*t.field(view))[t.key(object)] != nil
}

func (t mapTable[K, V, O]) reset(view *View)    { *t.field(view) = map[K]*V{} }
func (t mapTable[K, V, O]) Unshare(view *View)  { *t.field(view) = maps.Clone(*t.field(view)) }
func (t mapTable[K, V, O]) Move(from, to *View) { *t.field(to) = *t.field(from) }

// podTable keeps the pods that have not finished, and apart from them those that ended early.
type podTable struct{}

// KeepsPod reports whether a view has a place for the pod.
func KeepsPod(pod *corev1.Pod) bool { return !Finished(pod) || endedEarly(pod) }

func (podTable) holds(object client.Object) bool {
	_, ok := object.(*corev1.Pod)
	return ok
}

func (podTable) trim(object client.Object) client.Object {
	if pod := object.(*corev1.Pod); KeepsPod(pod) {
		return trimPod(pod)
	}
	return nil
}

func (t podTable) Put(view *View, object client.Object) {
	if pod := object.(*corev1.Pod); !KeepsPod(pod) {
		t.Remove(view, pod)
	} else {
		view.Pods.put(NewPod(pod))
	}
}

func (podTable) Remove(view *View, object client.Object) {
	view.Pods.remove(client.ObjectKeyFromObject(object))
}

func (podTable) Has(view *View, object client.Object) bool {
	key := client.ObjectKeyFromObject(object)
	return view.Pods.byKey[key] != nil || view.Pods.ended[key] != nil
}

func (podTable) Namespaced() bool    { return true }
func (podTable) reset(view *View)    { view.Pods = NewPodSet() }
func (podTable) Unshare(view *View)  { view.Pods = view.Pods.Clone() }
func (podTable) Move(from, to *View) { to.Pods = from.Pods }
