package cluster

import (
	"context"
	"crypto/tls"
	_ "embed"
	"os"
	"strings"

	"github.com/nodegate/nodegate/hack/programs"
)

// Annotations that tell the simulated kubelet how a pod behaves. Without them a
// pod is Ready at once, a Job's pod succeeds at once, and a deleted pod goes at once.
const (
	// ReadyAfter holds a duration, such as "2s", from the pod's start.
	ReadyAfter = "test.nodegate.dev/ready-after"
	// NeverReady, set to "true", keeps a pod unready. It can be put on and taken off a running pod.
	NeverReady = "test.nodegate.dev/never-ready"
	// TerminateAfter holds how long the pod takes to go once it is deleted.
	TerminateAfter = "test.nodegate.dev/terminate-after"
	// NeverEnds, set to "true", keeps a Job's pod running until it is taken off.
	NeverEnds = "test.nodegate.dev/never-ends"

	nodeDown = "test.nodegate.dev/node-down"
	restarts = "test.nodegate.dev/restarts"
)

//go:embed stages.yaml
var stages string

func (c *Cluster) startKubelets(life context.Context) error {
	if err := os.WriteFile(c.sandbox.path("stages.yaml"), []byte(strings.ReplaceAll(stages, "$VERSION", Version)), 0o600); err != nil {
		return err
	}
	kwok := c.sandbox.server("kwok", programs.Kwok.Path("kwok"), "--kubeconfig="+c.Kubeconfig, "--config=stages.yaml",
		"--manage-all-nodes", "--node-lease-duration-seconds=0", "--cidr=10.244.0.1/16")
	kwok.env = []string{"KWOK_WORKDIR=" + c.sandbox.path("kwok")} // or it reads the user's own configuration
	if err := kwok.start(); err != nil {
		return err
	}
	var err error
	if c.steps, err = c.startStepPlayer(life); err != nil {
		return err
	}
	return c.serveLogs(life)
}

// serveLogs answers for every kubelet when the API server asks for a pod's log.
func (c *Cluster) serveLogs(life context.Context) error {
	certificate, err := tls.LoadX509KeyPair(c.sandbox.path("server.crt"), c.sandbox.path("server.key"))
	if err != nil {
		return err
	}
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{certificate}})
	if err != nil {
		return err
	}
	serve(life, listener, c.steps.logHandler())
	c.network.route(":10250", listener.Addr().String())
	return nil
}
