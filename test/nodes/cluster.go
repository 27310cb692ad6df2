//go:build linux

package nodes

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"sync"

	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/binaries"
	"unmoor.io/unmoor/test/nodes/disks"
)

// Cluster is a lab whose nodes are real. Its control plane runs on no node, and nor do its CSI sidecars before MoveAttacher.
type Cluster struct {
	*lab.Lab
	// Logs is a directory that stays until a cluster of the same name starts. It is complete after Stop.
	Logs string

	name, dir string
	network   network
	authority *authority
	service   net.Listener
	disks     disks.Array

	mutex sync.Mutex
	nodes []*Node
}

// Start returns a cluster with no nodes and without Unmoor.
func Start(ctx context.Context, name string) (c *Cluster, err error) {
	c = &Cluster{name: name, Logs: built("logs", name), dir: filepath.Join(os.TempDir(), name)}
	c.disks = disks.Array(filepath.Join(c.dir, "disks"))
	if c.network, err = newNetwork(); err != nil {
		return nil, err
	}
	root, err := binaries.Root()
	if err := errors.Join(err, os.Mkdir(c.dir, 0o750), os.RemoveAll(c.Logs), os.MkdirAll(c.Logs, 0o750)); err != nil {
		return nil, err
	}
	if c.authority, err = newAuthority(c.dir, c.network.apiServer()); err != nil {
		return nil, err
	}
	c.Lab, err = lab.Start(ctx, lab.Options{
		RealNodes: true, NoKubelets: true,
		APIServerFlags: []string{
			"--authorization-mode=Node", "--enable-admission-plugins=NodeRestriction", "--client-ca-file=" + c.authority.certFile,
			"--admission-control-config-file=" + filepath.Join(root, "test", "nodes", "admission.yaml"),
			"--bind-address=0.0.0.0", "--service-cluster-ip-range=" + c.network.subnet(255),
			fmt.Sprintf("--tls-sni-cert-key=%s,%s:%s", c.authority.certFile, c.authority.keyFile, c.network.apiServer()),
			// It calls a webhook's pods, and not its Service.
			"--enable-aggregator-routing",
		},
		ControllerManagerFlags: []string{"--root-ca-file=" + c.authority.certFile},
	})
	if err != nil {
		return nil, err
	}
	c.Storage.Use(c.disks)
	server, err := url.Parse(c.Config.Host)
	if err == nil {
		c.service, err = c.network.relay("443", net.JoinHostPort(c.network.apiServer(), server.Port()))
	}
	if err != nil {
		c.Lab.Stop()
		return nil, err
	}
	return c, nil
}

// Stop saves the objects, the acknowledgements and the control plane's logs, and ends everything.
func (c *Cluster) Stop() error {
	objects, _ := c.Run(context.Background(), "kubectl", "get", "--all-namespaces", "--output=yaml",
		"nodes,leases,pods,persistentvolumeclaims,persistentvolumes,volumeattachments,events")
	outages, _ := c.Run(context.Background(), "kubectl", "get", "--output=yaml", "nodeoutages")
	logs, err := filepath.Glob(filepath.Join(c.Dir, "*.log"))
	ledgers, errLedgers := filepath.Glob(filepath.Join(c.dir, "*.acknowledged"))
	failures := []error{err, errLedgers, os.WriteFile(filepath.Join(c.Logs, "objects.yaml"), []byte(objects+"---\n"+outages), 0o600)}
	for _, log := range append(logs, ledgers...) {
		text, err := os.ReadFile(log)
		failures = append(failures, err, os.WriteFile(filepath.Join(c.Logs, filepath.Base(log)), text, 0o600))
	}
	for _, node := range c.Nodes() {
		failures = append(failures, node.PowerOff())
	}
	c.Lab.Stop()
	return errors.Join(append(failures, c.service.Close(), os.RemoveAll(c.dir))...)
}
