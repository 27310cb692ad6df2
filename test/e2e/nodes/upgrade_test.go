//go:build nodes

package nodes_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/nodes"
)

// With its defaults, the release would leave the disk for seven minutes, and only it is left to unpin the share.
func TestTheChangelogsUpgradeAndTheRollback(t *testing.T) {
	cluster := bareCluster(t, "upgrade")
	added, err := cluster.AddNodes(t.Context(),
		nodes.Machine{Name: "home", Zone: zoneA, Group: "upgrade"}, nodes.Machine{Name: "spare", Zone: zoneA, Group: "upgrade"},
		nodes.Machine{Name: "system-1", Zone: zoneB, HasRelease: true}, nodes.Machine{Name: "system-2", Zone: zoneB, HasRelease: true})
	lab.Must(t, err)
	lab.Must(t, cluster.InstallRelease(t.Context()))
	s := beginOn(t, cluster, "disk", nodes.Fenced, added[0])
	released := s.soleImage()

	s.follow("CHANGELOG.md", "## Unreleased")
	if s.soleImage() == released {
		t.Fatalf("the upgrade has left the image %s", released)
	}
	s.must(s.home.PowerOff())
	s.deleteNode(s.home)
	s.awaitMove()
	s.awaitEvent("DetachVolume")
	s.must(s.home.PowerOn(t.Context()))

	s.follow("docs/install.md", "## Upgrade and rollback")
	if image := s.soleImage(); image != released {
		t.Fatalf("after the rollback the image is %s, want %s", image, released)
	}
	share := beginOn(t, cluster, "share", nodes.PinnedShare, s.home)
	share.run("kubectl", "drain", s.home.Name, "--timeout="+patience.String())
	share.must(s.home.PowerOff())
	share.deleteNode(s.home)
	share.awaitMove()
	share.end()
	s.end()
}

// follow runs the first block of commands under a heading. The nodes have the image that `make push` would publish.
func (s *scenario) follow(page, heading string) {
	s.t.Helper()
	text, err := os.ReadFile("../../../" + page)
	s.must(err)
	block := regexp.MustCompile("(?s)\n" + heading + "\n.*?```sh\n(.*?)```").FindSubmatch(text)
	if block == nil {
		s.t.Fatalf("%s has no commands under %q", page, heading)
	}
	for line := range strings.Lines(string(block[1])) {
		command, _, _ := strings.Cut(line, "#")
		if words := strings.Fields(command); len(words) > 0 && !strings.HasPrefix(command, "make push ") {
			s.run(words[0], words[1:]...)
			s.note("%s", strings.TrimSpace(command))
		}
	}
}

// soleImage waits until the pods of any other image have gone, so that none of them leads.
func (s *scenario) soleImage() (image string) {
	s.t.Helper()
	s.eventually("Unmoor runs one image", func() error {
		var pods corev1.PodList
		if err := s.Client.List(s.t.Context(), &pods, client.InNamespace(lab.Namespace)); err != nil {
			return err
		}
		images := map[string]bool{}
		for _, pod := range pods.Items {
			image = pod.Spec.Containers[0].Image
			images[image] = true
		}
		if len(images) != 1 {
			return fmt.Errorf("its pods have the images %v", images)
		}
		return nil
	})
	return image
}
