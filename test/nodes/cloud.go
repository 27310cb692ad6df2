//go:build linux

package nodes

import (
	"fmt"
	"hash/crc32"
	"net"
	"strings"

	"unmoor.io/unmoor/test/lab/fakeaws"
)

// OnEC2 gives the machine an instance's provider ID, on which the shutdown taint is proof.
func (m Machine) OnEC2() Machine {
	m.ProviderID = fmt.Sprintf("aws:///%s/i-%017x", m.Zone, crc32.ChecksumIEEE([]byte(m.Name)))
	return m
}

// Reach lets pods call a fake AWS until the listener is closed. It returns the chart's values with which Unmoor asks it.
func (c *Cluster) Reach(cloud *fakeaws.Cloud) (values []string, _ net.Listener, err error) {
	const port = "8080"
	values, server := []string{"scaler.cloudProvider=" + cloud.Name()}, ""
	for i, variable := range cloud.Env() {
		name, value, _ := strings.Cut(variable, "=")
		if address, isURL := strings.CutPrefix(value, "http://"); isURL {
			server, value = address, "http://"+net.JoinHostPort(c.network.apiServer(), port)
		}
		values = append(values, fmt.Sprintf("env[%d].name=%s,env[%[1]d].value=%[3]s", i, name, value))
	}
	listener, err := c.network.relay(port, server)
	return values, listener, err
}
