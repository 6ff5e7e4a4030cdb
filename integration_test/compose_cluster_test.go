//go:build linux

package integration

import (
	"fmt"
	"strings"
	"testing"
)

const (
	proxyAddress = "haproxy:8888"
	clusterConns = 12
)

// A cluster is the profile of that name, under a load that reconnects.
type cluster struct {
	*stack
	haproxy, client container
	replicas        []container
}

func startCluster(t *testing.T) *cluster {
	t.Helper()
	image := importPrograms(t, []string{"haproxy"}, "USER 99:99",
		`ENTRYPOINT ["haproxy", "-W", "-db", "-f", "/usr/local/etc/haproxy/haproxy.cfg"]`)
	c := &cluster{stack: newStack(t, fmt.Sprintf(`haproxy: {image: %s}, `+
		`replica1: {environment: {HSHA_DEBUG: "127.0.0.1:6060"}}`, image))}
	c.up("haproxy")
	c.haproxy = c.service("haproxy")
	for i := 1; i <= 3; i++ {
		replica := c.service(fmt.Sprint("replica", i))
		replica.awaitLog(readyLog, 1)
		c.replicas = append(c.replicas, replica)
	}
	c.haproxy.awaitLog("valid DNS answer", 1)
	c.awaitInService(3)
	c.client = c.startLoad(proxyAddress, fmt.Sprint("-reconnect -rate 3000 -conns ", clusterConns), c.replicas...)
	for _, replica := range c.replicas {
		if replica.metric("hsha_connections") == 0 {
			t.Fatalf("%s has no share of the connections", replica.name)
		}
	}
	return c
}

func (c *cluster) awaitInService(replicas int) {
	c.t.Helper()
	awaitContainers(c.t, fmt.Sprintf("HAProxy has %d replicas in service", replicas), func() bool {
		return c.haproxy.metric(`haproxy_backend_active_servers{proxy="replicas"}`) == replicas
	})
}

func (c *cluster) awaitAllConnectedTo(replicas ...container) {
	c.t.Helper()
	awaitContainers(c.t, "every connection has a replica", func() bool {
		conns := 0
		for _, replica := range replicas {
			conns += replica.metric("hsha_connections")
		}
		return conns == clusterConns
	})
}

func TestComposeRollingRestartBehindHAProxyLosesNoCalculation(t *testing.T) {
	c := startCluster(t)
	for _, replica := range c.replicas {
		replica.stop()
		c.awaitInService(2)
		replica.docker("start")
		replica.awaitLog(readyLog, 2)
		c.awaitInService(3)
	}
	c.awaitAllConnectedTo(c.replicas...)
	if report := c.client.finishLoad(); report.Reconnects < clusterConns {
		t.Errorf("%d reconnections, though each of %d connections lost its replica", report.Reconnects, clusterConns)
	}
}

func TestComposeClusterOutlivesAKilledReplica(t *testing.T) {
	c := startCluster(t)
	conns := c.replicas[0].exec("hshactl", "conns")
	if client := c.client.address(); !strings.Contains(conns, " "+client+":") {
		t.Errorf("the PROXY header did not bring the client's address %s:\n%s", client, conns)
	}
	c.replicas[2].docker("kill")
	c.replicas[2].wantExit(137)
	c.wantCalculation(proxyAddress)
	c.awaitInService(2)
	c.awaitAllConnectedTo(c.replicas[:2]...)
	if report := c.client.finishLoad(); report.Reconnects == 0 {
		t.Error("no connection had to move")
	}
}
