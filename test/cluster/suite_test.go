package cluster_test

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/test/cluster"
)

var (
	c         *cluster.Cluster
	namespace string
)

func TestCluster(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	EnforceDefaultTimeoutsWhenUsingContexts()
	RunSpecs(t, "Local cluster")
}

var _ = BeforeSuite(func(ctx SpecContext) {
	var err error
	c, err = cluster.Start(ctx, cluster.Options{Nodes: cluster.Nodes(1, 2, "v1.33.4"), Prometheus: true})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(c.Stop)
})

var _ = BeforeEach(func(ctx SpecContext) {
	var err error
	namespace, err = c.NewNamespace(ctx)
	Expect(err).NotTo(HaveOccurred())
})

// get polls one JSONPath of an object in the spec's namespace.
func get(ctx SpecContext, object, path string) func() string {
	return func() string {
		return c.Kubectl(ctx, "get", object, "--namespace", namespace, "--output", "jsonpath="+path).Output()
	}
}
