//go:build linux

package nodes

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/binaries"
	"unmoor.io/unmoor/test/lab/objects"
)

var (
	helmCommand     = regexp.MustCompile(`(?m)^helm upgrade --install (?:.*\\\n)*.*`)
	imageRepository = regexp.MustCompile(`image\.repository=([^\s,]+)`)
)

// readmeInstall returns the arguments of the README's Helm command, and the repository that it names.
func readmeInstall() (args []string, repository string, err error) {
	root, err := binaries.Root()
	if err != nil {
		return nil, "", err
	}
	readme, err := os.ReadFile(filepath.Join(root, "README.md"))
	if err != nil {
		return nil, "", err
	}
	command := strings.ReplaceAll(helmCommand.FindString(string(readme)), "\\\n", " ")
	named := imageRepository.FindStringSubmatch(command)
	if named == nil {
		return nil, "", errors.New("README.md has no `helm upgrade --install` that sets image.repository")
	}
	return strings.Fields(command)[1:], named[1], nil
}

// Install runs the README's Helm command, with further values, all strings, such as "repairs.releaseGrace=30s". It needs a node that is in no group.
func (c *Cluster) Install(ctx context.Context, values ...string) error {
	args, _, err := readmeInstall()
	if err != nil {
		return err
	}
	for _, value := range values {
		args = append(args, "--set-string", value)
	}
	_, err = c.Run(ctx, "helm", args...)
	return err
}

// InstallRelease runs the README's Helm command with the latest release's chart. It needs a node that HasRelease.
func (c *Cluster) InstallRelease(ctx context.Context) error {
	args, _, err := readmeInstall()
	if err != nil {
		return err
	}
	// That chart has no quota for its critical pods, which the lab, like GKE, asks for.
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: lab.Namespace, Name: "critical"}, Spec: corev1.ResourceQuotaSpec{
		Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("10")},
		ScopeSelector: &corev1.ScopeSelector{MatchExpressions: []corev1.ScopedResourceSelectorRequirement{{
			ScopeName: corev1.ResourceQuotaScopePriorityClass, Operator: corev1.ScopeSelectorOpIn, Values: []string{"system-cluster-critical"},
		}}},
	}}
	if err := errors.Join(client.IgnoreAlreadyExists(c.Client.Create(ctx, objects.Namespace(lab.Namespace))), c.Client.Create(ctx, quota)); err != nil {
		return err
	}
	args[slices.Index(args, "manifests/chart")] = built("release", "chart")
	_, err = c.Run(ctx, "helm", args...)
	return err
}

// Run runs unmoor, kubectl or helm as the administrator, at the top of the source tree, and returns what it printed.
func (c *Cluster) Run(ctx context.Context, program string, args ...string) (string, error) {
	root, err := binaries.Root()
	if err != nil {
		return "", err
	}
	path := built(program)
	if program != "unmoor" {
		if path, err = binaries.Find(program); err != nil {
			return "", err
		}
	}
	command := exec.CommandContext(ctx, path, args...)
	command.Dir, command.Env = root, []string{"KUBECONFIG=" + c.Kubeconfig, "HOME=" + c.dir}
	return outputOf(command)
}
