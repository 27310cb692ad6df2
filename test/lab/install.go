package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/test/lab/binaries"
	"unmoor.io/unmoor/test/lab/objects"
)

// Namespace is where Unmoor is installed.
const Namespace = "unmoor-system"

// Install applies manifests/install.yaml or, given values such as "scaler.mode=standalone", the chart rendered with them.
func (l *Lab) Install(ctx context.Context, values ...string) error {
	manifest, err := Render(ctx, values...)
	if err != nil {
		return err
	}
	if err := client.IgnoreAlreadyExists(l.Client.Create(ctx, objects.Namespace(Namespace))); err != nil {
		return err
	}
	return l.Apply(ctx, manifest)
}

// InstallCRDs applies Unmoor's custom resource definitions and nothing else.
func (l *Lab) InstallCRDs(ctx context.Context) error {
	root, err := binaries.Root()
	if err != nil {
		return err
	}
	for _, name := range []string{"nodeoutages", "scalingpools", "volumerepairs"} {
		manifest, err := os.ReadFile(filepath.Join(root, "manifests", "chart", "files", "crds", "unmoor.io_"+name+".yaml"))
		if err != nil {
			return err
		}
		if err := l.Apply(ctx, manifest); err != nil {
			return err
		}
	}
	return nil
}

// Render returns the manifest that Install applies for these values.
func Render(ctx context.Context, values ...string) ([]byte, error) {
	root, err := binaries.Root()
	if err != nil {
		return nil, err
	}
	if len(values) == 0 {
		return os.ReadFile(filepath.Join(root, "manifests", "install.yaml"))
	}
	helm, err := binaries.Find("helm")
	if err != nil {
		return nil, err
	}
	args := []string{"template", "unmoor", filepath.Join(root, "manifests", "chart"), "--namespace", Namespace, "--kube-version", "1.34.0", "--no-hooks"}
	// The chart wants a cloud and a pool with the scaler. They reach only the Deployment, which the lab does not run.
	for _, value := range append([]string{"scaler.cloudProvider=aws", "scaler.nodes={0:1:unused}"}, values...) {
		args = append(args, "--set", value)
	}
	var complaint bytes.Buffer
	command := exec.CommandContext(ctx, helm, args...)
	command.Stderr = &complaint
	manifest, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("render the chart with %v: %w: %s", values, err, &complaint)
	}
	return manifest, nil
}

// Apply applies a manifest server-side, adapted to loopback: Services and webhooks lead to the replicas that StartUnmoor
// runs, and Deployments are only validated, since their pods would ask for nodes.
func (l *Lab) Apply(ctx context.Context, manifest []byte) error {
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(manifest), 4096)
	for {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read the manifest: %w", err)
		}
		if len(object.Object) == 0 {
			continue
		}
		if err := l.applyObject(ctx, object); err != nil {
			return fmt.Errorf("apply %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
}

func (l *Lab) applyObject(ctx context.Context, object *unstructured.Unstructured) error {
	options := []client.ApplyOption{client.FieldOwner("lab"), client.ForceOwnership}
	switch object.GetKind() {
	case "Deployment":
		options = append(options, client.DryRunAll)
	case "Service":
		object.Object["spec"] = map[string]any{"type": "ExternalName", "externalName": "localhost"}
	case "MutatingWebhookConfiguration":
		if err := l.routeWebhooks(object); err != nil {
			return err
		}
	}
	if err := l.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), options...); err != nil {
		return err
	}
	if object.GetKind() == "CustomResourceDefinition" {
		return l.awaitServed(ctx, object)
	}
	return nil
}

func (l *Lab) routeWebhooks(configuration *unstructured.Unstructured) error {
	webhooks, _ := configuration.Object["webhooks"].([]any)
	for _, entry := range webhooks {
		webhook, _ := entry.(map[string]any)
		if _, found, _ := unstructured.NestedMap(webhook, "clientConfig", "service"); !found {
			continue
		}
		if err := unstructured.SetNestedField(webhook, int64(l.webhook.port), "clientConfig", "service", "port"); err != nil {
			return err
		}
	}
	return nil
}

func (l *Lab) awaitServed(ctx context.Context, definition *unstructured.Unstructured) error {
	group, _, _ := unstructured.NestedString(definition.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(definition.Object, "spec", "names", "kind")
	versions, _, _ := unstructured.NestedSlice(definition.Object, "spec", "versions")
	first, _ := versions[0].(map[string]any)
	version, _, _ := unstructured.NestedString(first, "name")
	return Await(ctx, Patience, func() error {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(schema.GroupVersionKind{Group: group, Version: version, Kind: kind + "List"})
		return l.Client.List(ctx, list, client.Limit(1))
	})
}
