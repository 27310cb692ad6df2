package csi

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/sig-storage-lib-external-provisioner/v13/controller"

	"unmoor.io/unmoor/test/lab/objects"
)

type provisioner struct{ *Drivers }

// Provision keeps failing if the selected node is gone, and leaves the annotation, as external-provisioner 6.0 does.
func (p provisioner) Provision(ctx context.Context, options controller.ProvisionOptions) (*corev1.PersistentVolume, controller.ProvisioningState, error) {
	node, err := p.client.CoreV1().Nodes().Get(ctx, options.SelectedNodeName, metav1.GetOptions{})
	if err != nil {
		return nil, controller.ProvisioningNoChange, fmt.Errorf("get the selected node: %w", err)
	}
	class := options.StorageClass
	terms, err := topology(class, node)
	if err != nil {
		return nil, controller.ProvisioningNoChange, err
	}
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: options.PVName},
		Spec: corev1.PersistentVolumeSpec{
			AccessModes:                   options.PVC.Spec.AccessModes,
			Capacity:                      options.PVC.Spec.Resources.Requests,
			PersistentVolumeReclaimPolicy: *class.ReclaimPolicy,
			MountOptions:                  class.MountOptions,
			NodeAffinity:                  objects.Affinity(terms...),
		},
	}
	if class.Provisioner == LocalPath {
		volume.Spec.HostPath = &corev1.HostPathVolumeSource{Path: "/opt/local-path-provisioner/" + options.PVName}
	} else {
		volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: class.Provisioner, VolumeHandle: "disk-" + string(options.PVC.UID)}
		if sku, found := class.Parameters[skuParameter]; found {
			volume.Spec.CSI.VolumeAttributes = map[string]string{skuParameter: sku}
		}
	}
	return volume, controller.ProvisioningFinished, nil
}

func (p provisioner) Delete(_ context.Context, volume *corev1.PersistentVolume) error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if !slices.Contains(p.destroyed, Disk(volume)) {
		p.destroyed = append(p.destroyed, Disk(volume))
	}
	return nil
}

// topology says where a new volume on this node can be reached from.
func topology(class *storagev1.StorageClass, node *corev1.Node) ([]corev1.NodeSelectorTerm, error) {
	var needs []corev1.NodeSelectorRequirement
	if key := map[string]string{EBS: EBSZoneKey, AzureDisk: AzureZoneKey}[class.Provisioner]; key != "" {
		zone, found := node.Labels[key]
		if !found {
			return nil, fmt.Errorf("node %s has no label %s yet", node.Name, key)
		}
		if strings.HasSuffix(class.Parameters[skuParameter], "_ZRS") {
			region, _, _ := strings.Cut(zone, "-")
			region = cmp.Or(region, node.Labels[corev1.LabelTopologyRegion])
			var terms []corev1.NodeSelectorTerm
			for _, zone := range []string{region + "-1", region + "-2", region + "-3", ""} {
				terms = append(terms, objects.Term(objects.In(key, zone)))
			}
			return terms, nil
		}
		needs = append(needs, objects.In(key, zone))
	}
	if class.Parameters[pinParameter] == "true" {
		needs = append(needs, objects.In(corev1.LabelHostname, node.Labels[corev1.LabelHostname]))
	}
	if len(needs) == 0 {
		return nil, nil
	}
	return []corev1.NodeSelectorTerm{objects.Term(needs...)}, nil
}
