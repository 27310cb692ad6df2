package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	rbacvalidation "k8s.io/component-helpers/auth/rbac/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"unmoor.io/unmoor/certs"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/manifests"
)

const (
	reviewTimeout     = time.Minute
	concurrentReviews = 16
)

// features says which of the features named in manifests/chart/files/permissions.yaml are on.
type features map[string]bool

func (f *runFlags) features() features {
	uses := func(mode certs.Mode) bool { return f.webhook.address != addressOff && f.webhook.certs.Mode == mode }
	scaler := f.scalerOptions()
	on := features{
		"leaderElection":  f.leaderElect,
		"dryRun":          f.dryRun,
		"webhook":         f.webhook.address != addressOff,
		"selfCertificate": uses(certs.Self),
		"certManager":     uses(certs.CertManager),
		"ownIssuer":       uses(certs.CertManager) && f.webhook.certs.Issuer == "",
		"certFiles":       uses(certs.Files),
		"scaler":          f.scaler.ownsPools(),
		"companion":       f.scaler.mode == scalerCompanion,
		"standalone":      scaler.Standalone && !scaler.DryRun,
		"scaleDown":       scaler.Standalone && !scaler.DryRun && scaler.ScaleDown,
		"delegate":        f.scaler.mode == scalerDelegate,
		"placeholders":    f.scaler.mode == scalerDelegate && !scaler.DryRun,
	}
	for action, trait := range pins.Traits {
		on[trait.Rights] = f.does(action)
	}
	return on
}

// namespaces has the namespace that each of that file's placeholders stands for.
type namespaces map[string]string

// permissionRule is a line of that file.
type permissionRule struct {
	rbacv1.PolicyRule
	When      []string `json:"when"`
	Namespace string   `json:"namespace"`
	Optional  bool     `json:"optional"`
	InDryRun  bool     `json:"inDryRun"`
}

// permission is one verb on one resource, which may be a subresource such as "pods/eviction".
type permission struct {
	verb, group, resource, namespace, name string
}

func permissionRules() (rules []permissionRule, err error) {
	if err := yaml.UnmarshalStrict(manifests.Permissions, &rules); err != nil {
		return nil, fmt.Errorf("read the built-in permissions: %w", err)
	}
	return rules, nil
}

// requiredPermissions lists what the features cannot work without.
func requiredPermissions(rules []permissionRule, on features, in namespaces) []permission {
	var required []permission
	for _, rule := range rules {
		if rule.Optional || len(rule.When) > 0 && !slices.ContainsFunc(rule.When, func(feature string) bool { return on[feature] }) {
			continue
		}
		if actual, found := in[rule.Namespace]; found {
			rule.Namespace = actual
		}
		for _, one := range rbacvalidation.BreakdownRule(rule.PolicyRule) {
			next := permission{verb: one.Verbs[0], group: one.APIGroups[0], resource: one.Resources[0], namespace: rule.Namespace, name: strings.Join(one.ResourceNames, "")}
			if (next.reads() || rule.InDryRun || !on["dryRun"]) && !slices.Contains(required, next) {
				required = append(required, next)
			}
		}
	}
	return required
}

// checkPermissions names every missing permission at once, rather than one for each failed repair.
func checkPermissions(ctx context.Context, writer client.Writer, on features, in namespaces) error {
	rules, err := permissionRules()
	if err != nil {
		return err
	}
	required := requiredPermissions(rules, on, in)
	allowed := make([]bool, len(required))
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	reviews, ctx := errgroup.WithContext(ctx)
	reviews.SetLimit(concurrentReviews)
	for i, permission := range required {
		reviews.Go(func() (err error) {
			allowed[i], err = permission.allowed(ctx, writer)
			return err
		})
	}
	if err := reviews.Wait(); err != nil {
		return fmt.Errorf("reach the API server: %w", err)
	}

	var missing []string
	verbs := map[string][]string{}
	for i, permission := range required {
		if target := permission.target(); !allowed[i] {
			if verbs[target] = append(verbs[target], permission.verb); len(verbs[target]) == 1 {
				missing = append(missing, target)
			}
		}
	}
	if len(missing) == 0 {
		return nil
	}
	for i, target := range missing {
		missing[i] = strings.Join(verbs[target], ",") + " " + target
	}
	return fmt.Errorf("missing rights: %s. The chart grants them when its values match these flags", strings.Join(missing, "; "))
}

func (p permission) reads() bool { return p.verb == "get" || p.verb == "list" || p.verb == "watch" }

func (p permission) allowed(ctx context.Context, writer client.Writer) (bool, error) {
	resource, subresource, _ := strings.Cut(p.resource, "/")
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: p.verb, Group: p.group, Resource: resource, Subresource: subresource, Namespace: p.namespace, Name: p.name,
		},
	}}
	err := writer.Create(ctx, review)
	return review.Status.Allowed, err
}

func (p permission) target() string {
	target := schema.GroupResource{Group: p.group, Resource: p.resource}.String()
	if p.name != "" {
		target += " " + p.name
	}
	if p.namespace != "" {
		target += " in " + p.namespace
	}
	return target
}
