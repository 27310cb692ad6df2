package fix

import (
	"context"
	"fmt"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/manifests"
)

type crd = apiextensionsv1.CustomResourceDefinition

func crdClient(config *rest.Config) (client.Client, error) {
	scheme := runtime.NewScheme()
	utilruntime.Must(apiextensionsv1.AddToScheme(scheme))
	return client.New(config, client.Options{Scheme: scheme})
}

// missingCRDs fails for an older CRD, which would silently drop what a recovery needs.
func missingCRDs(ctx context.Context, crds client.Reader) (missing []*crd, err error) {
	for _, manifest := range [][]byte{manifests.VolumeRepairCRD, manifests.NodeOutageCRD} {
		wanted, installed := &crd{}, &crd{}
		utilruntime.Must(yaml.UnmarshalStrict(manifest, wanted))
		switch err := crds.Get(ctx, client.ObjectKeyFromObject(wanted), installed); {
		case apierrors.IsNotFound(err):
			missing = append(missing, wanted)
			continue
		case err != nil:
			return nil, fmt.Errorf("look for the CRD %s: %w", wanted.Name, err)
		}
		for field := range specFields(wanted) {
			if _, known := specFields(installed)[field]; !known {
				return nil, fmt.Errorf("the CRD %s is from an older release. Upgrade Unmoor, or apply manifests/chart/files/crds/unmoor.io_%s.yaml", wanted.Name, wanted.Spec.Names.Plural)
			}
		}
	}
	return missing, nil
}

func specFields(definition *crd) map[string]apiextensionsv1.JSONSchemaProps {
	for _, version := range definition.Spec.Versions {
		if version.Name == api.GroupVersion.Version {
			return version.Schema.OpenAPIV3Schema.Properties["spec"].Properties
		}
	}
	return nil
}

// install returns once the kind can be listed. It sets the marks by which Helm adopts an object, or the chart could not be installed afterwards.
func install(ctx context.Context, crds client.Writer, reader client.Reader, definition *crd) error {
	list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: api.GroupVersion.String(), Kind: definition.Spec.Names.ListKind}}
	definition.Labels = map[string]string{"app.kubernetes.io/managed-by": "Helm"}
	definition.Annotations["meta.helm.sh/release-name"], definition.Annotations["meta.helm.sh/release-namespace"] = "unmoor", "unmoor-system"
	err := client.IgnoreAlreadyExists(crds.Create(ctx, definition))
	if err == nil {
		err = wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			err := reader.List(ctx, list.DeepCopy(), client.Limit(1))
			if meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
				return false, nil
			}
			return true, err
		})
	}
	if err != nil {
		return fmt.Errorf("install the CRD %s: %w", definition.Name, err)
	}
	return nil
}
