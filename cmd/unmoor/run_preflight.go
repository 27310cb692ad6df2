package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
)

const preflightTimeout = time.Minute

var errNoCluster = errors.New("no cluster to talk to: pass --kubeconfig or set KUBECONFIG")

// right is access that a part cannot work without. The resource may be "pods/eviction".
type right struct {
	group, resource, namespace, name string
	verbs                            []string
}

func (r right) target() string {
	target := schema.GroupResource{Group: r.group, Resource: r.resource}.String()
	if r.name != "" {
		target += " " + r.name
	}
	if r.namespace != "" {
		target += " in " + r.namespace
	}
	return target
}

// checkRights names every missing right at once, rather than one for each failed repair.
func checkRights(ctx context.Context, writer client.Writer, rights []right) error {
	ctx, cancel := context.WithTimeout(ctx, preflightTimeout)
	defer cancel()
	var missing []string
	for _, right := range rights {
		resource, subresource, _ := strings.Cut(right.resource, "/")
		var denied []string
		for _, verb := range right.verbs {
			review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
				ResourceAttributes: &authorizationv1.ResourceAttributes{
					Verb: verb, Group: right.group, Resource: resource, Subresource: subresource, Namespace: right.namespace, Name: right.name,
				},
			}}
			if err := writer.Create(ctx, review); err != nil {
				return fmt.Errorf("check the right to %s %s: %w", verb, right.target(), err)
			}
			if !review.Status.Allowed {
				denied = append(denied, verb)
			}
		}
		if len(denied) > 0 {
			missing = append(missing, strings.Join(denied, ",")+" "+right.target())
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("missing rights: %s. The chart grants them when its values match these flags", strings.Join(missing, "; "))
	}
	return nil
}

func checkCRDs(mapper meta.RESTMapper, scope cluster.Scope) error {
	kinds := []string{"VolumeRepair"}
	if scope == cluster.ForScaling {
		kinds = append(kinds, "ScalingPool")
	}
	var missing []string
	for _, kind := range kinds {
		_, err := mapper.RESTMapping(schema.GroupKind{Group: api.GroupVersion.Group, Kind: kind}, api.GroupVersion.Version)
		if meta.IsNoMatchError(err) {
			missing = append(missing, strings.ToLower(kind)+"s."+api.GroupVersion.Group)
		} else if err != nil {
			return fmt.Errorf("reach the API server: %w", err)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("missing CRDs: %s. Install the chart or manifests/install.yaml", strings.Join(missing, ", "))
	}
	return nil
}
