package gates_test

import (
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/test/cluster"
)

var _ = Describe("Coming from kured", func() {
	var manifest string
	BeforeEach(func(ctx SpecContext) {
		manifest = filepath.Join(c.Root, "internal/kured/testdata/kured.yaml")
		kubectl(ctx, "apply", "--filename", manifest)
		DeferCleanup(func(ctx SpecContext) { kubectl(ctx, "delete", "--filename", manifest) })
	})

	It("imports the live DaemonSet as it does its manifest", func(ctx SpecContext) {
		live := c.Nodegate(ctx, "import", "kured")
		Expect(live.Err()).To(Succeed())
		Expect(live.Output()).To(Equal(c.Nodegate(ctx, "import", "kured", manifest).Output()))
		Expect(c.Nodegate(ctx, "import", "kured", "--namespace", namespace).Stderr).To(ContainSubstring("found no DaemonSet that runs kured"))
	})

	It("installs what was imported, which holds kured at its lock", func(ctx SpecContext) {
		schedule := c.Nodegate(ctx, "import", "kured", "--schedule").Stdout
		kubectl(ctx, "patch", "daemonset", "kured", "--namespace", "kube-system", "--type=json", "--patch",
			`[{"op": "replace", "path": "/spec/template/spec/containers/0/args", "value": ["--blocking-pod-selector=app=copying"]}]`)
		release, err := c.Install(ctx, cluster.InstallOptions{Values: cluster.PolicyValues(c.Nodegate(ctx, "import", "kured").Stdout)})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(release.Uninstall)
		Expect(c.Apply(ctx, schedule, "--dry-run=server").Err()).To(Succeed())

		template := cluster.PodTemplate("copying")
		template.Namespace, template.Name, template.Spec.NodeName = namespace, "copying", "worker-1"
		Expect(c.Create(ctx, &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec})).To(Succeed())
		Expect(c.Grant(ctx, "cluster-admin", "system:serviceaccount:kube-system:kured")).To(Succeed())
		Eventually(func() string {
			return c.Kubectl(ctx, "annotate", "daemonset/kured", "--namespace=kube-system", `weave.works/kured-node-lock={"nodeID":"worker-1"}`,
				"--dry-run=server", "--as=system:serviceaccount:kube-system:kured").Output()
		}).Should(ContainSubstring("worker-1 runs " + namespace + "/copying"))
	})
})
