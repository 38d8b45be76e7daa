//go:build dist

package dist_test

import (
	"context"
	"path/filepath"
	"runtime"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/test/cluster"
)

const (
	// The default policy would leave ten minutes between nodes.
	policy = "gates: [{name: nodes, nodesReady: {}}]"

	upgrade = `apiVersion: nodegate.dev/v1alpha1
kind: ClusterUpgrade
metadata: {name: released}
spec:
  version: ` + cluster.Version + `
  snapshot: {skip: true}
  executor:
    job:
      template:
        spec: {template: {spec: {containers: [{name: upgrade, image: example.com/upgrade}]}}}
`
)

func install(ctx SpecContext, options cluster.InstallOptions) {
	GinkgoHelper()
	options.Values = cluster.PolicyValues(policy)
	release, err := c.Install(ctx, options)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(release.Uninstall)
}

func get(ctx context.Context, kind, path string) []string {
	return strings.Fields(c.Kubectl(ctx, "get", kind, "--namespace=nodegate", "--output=jsonpath={.items[*]"+path+"}").Output())
}

func deployedImages(ctx context.Context) []string {
	return get(ctx, "deployments", ".spec.template.spec.containers[*].image")
}

// expectRefusalInFreeze lifts the freeze before it returns.
func expectRefusalInFreeze(ctx SpecContext, node string) {
	GinkgoHelper()
	Expect(c.Nodegate(ctx, "freeze", "--for=1h", "--reason=stocktaking").Err()).To(Succeed())
	Eventually(func() string { return c.Kubectl(ctx, "cordon", node, "--dry-run=server").Stderr }).Should(ContainSubstring("stocktaking"))
	// kubectl exits 0 even when its cordon is refused.
	Expect(c.Kubectl(ctx, "cordon", node).Stderr).To(ContainSubstring("denied the request"))
	Expect(c.Nodegate(ctx, "drain", node).ExitCode).To(Equal(2))
	Expect(get(ctx, "nodes", ".spec.unschedulable")).To(BeEmpty())

	Expect(c.Kubectl(ctx, "delete", "gateoverrides", "--all").Err()).To(Succeed())
	Expect(c.Nodegate(ctx, "check", node, "--wait=1m").Err()).To(Succeed())
}

var _ = Describe("The published chart", func() {
	It("runs the published image, refuses a cordon, and upgrades the cluster", func(ctx SpecContext) {
		root, config := pull(runtime.GOARCH)
		server := filepath.Join(root, config.Entrypoint[0])
		Expect(run(root, server, "version")).To(ContainSubstring(" %s ", version))
		install(ctx, cluster.InstallOptions{Chart: hub.chart(), Binary: server})
		Expect(deployedImages(ctx)).To(ConsistOf(hub.image()))
		namespace := deployOn(ctx, "worker-1")
		expectRefusalInFreeze(ctx, "worker-1")

		smokeTests := make(chan corev1.Container, 1)
		c.HandleSmokeTests(func(ctx context.Context, step cluster.Step) cluster.StepResult {
			select {
			case smokeTests <- step.Pod.Spec.Containers[0]:
			default:
			}
			return cluster.PassSmokeTest(ctx, step)
		})
		Expect(c.Apply(ctx, upgrade).Err()).To(Succeed())
		Eventually(func() []string { return get(ctx, "clusterupgrades", "['status.phase', 'status.message']") }, "5m").Should(ContainElement("Succeeded"))
		Expect(get(ctx, "nodes", ".status.nodeInfo.kubeletVersion")).To(And(HaveLen(4), HaveEach(cluster.Version)))
		Expect(get(ctx, "nodes", ".spec.unschedulable")).To(BeEmpty())
		Expect(c.AwaitReady(ctx, namespace, "web", 1)).To(HaveLen(1))
		Expect(smokeTests).To(Receive(HaveField("Image", hub.image())), "the pods that nodegate starts need the image too")
	})

	It("is the downloadable one, by its version, for Helm 4 too", func(ctx SpecContext) {
		dir := GinkgoT().TempDir()
		Expect(c.Helm4(ctx, "pull", hub.chart(), "--version", version, "--destination", dir).Err()).To(Succeed())
		Expect(checksum(dir, chartArchive)).To(Equal(checksum(downloads, chartArchive)))
	})
})

var _ = Describe("The packages that make dist writes with no tag and no registry", func() {
	It("fit each other, refuse a cordon, and drain the node", func(ctx SpecContext) {
		clone, elsewhere := cloneAt(version), GinkgoT().TempDir()
		run(clone, "make", "dist", "VERSION="+version, "REGISTRY=", "SYSTEMS=linux")
		run(clone, "cp", "-R", "dist/.", elsewhere)
		GinkgoT().Chdir(elsewhere)
		run("", "tar", "-xzf", archiveName(runtime.GOOS, runtime.GOARCH))
		install(ctx, cluster.InstallOptions{Chart: "./" + chartArchive, Binary: filepath.Join(elsewhere, "nodegate")})
		Expect(deployedImages(ctx)).To(ConsistOf("nodegate:" + version))
		Expect(run("", "tar", "-xOf", "nodegate-image.tar", "index.json")).To(ContainSubstring(`"docker.io/library/nodegate:%s"`, version))

		namespace := deployOn(ctx, "worker-3")
		expectRefusalInFreeze(ctx, "worker-3")
		Expect(c.Nodegate(ctx, "drain", "worker-3").Err()).To(Succeed())
		expectMovedOff(ctx, namespace, "worker-3")
	})
})
