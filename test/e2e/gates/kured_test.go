package gates_test

import (
	"os"
	"path/filepath"
	"regexp"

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

	It("installs what was imported, and the manual's sentinel script follows its gates", func(ctx SpecContext) {
		schedule := c.Nodegate(ctx, "import", "kured", "--schedule").Stdout
		kubectl(ctx, "patch", "daemonset", "kured", "--namespace", "kube-system", "--type=json", "--patch",
			`[{"op": "replace", "path": "/spec/template/spec/containers/0/args", "value": ["--blocking-pod-selector=app=copying"]}]`)
		release, err := c.Install(ctx, cluster.InstallOptions{Values: cluster.PolicyValues(c.Nodegate(ctx, "import", "kured").Stdout)})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(release.Uninstall)
		Expect(c.Apply(ctx, schedule, "--dry-run=server").Err()).To(Succeed())

		sentinel := filepath.Join(GinkgoT().TempDir(), "reboot-required")
		mayReboot := sentinelScript(ctx, sentinel)
		Expect(mayReboot().ExitCode).To(Equal(1), "no reboot is pending")
		Expect(os.WriteFile(sentinel, nil, 0o600)).To(Succeed())
		Eventually(func() error { return mayReboot().Err() }).Should(Succeed())

		Expect(c.Grant(ctx, "cluster-admin", "system:serviceaccount:kube-system:kured")).To(Succeed())
		Eventually(func() string {
			return c.Kubectl(ctx, "cordon", "worker-1", "--as=system:serviceaccount:kube-system:kured").Output()
		}).Should(ContainSubstring("node/worker-1 cordoned"))
		DeferCleanup(func(ctx SpecContext) { kubectl(ctx, "uncordon", "worker-1") })
		Eventually(mayReboot).Should(HaveField("ExitCode", 1), "the node has been admitted already")
		kubectl(ctx, "uncordon", "worker-1")

		template := cluster.PodTemplate("copying")
		template.Namespace, template.Name, template.Spec.NodeName = namespace, "copying", "worker-1"
		Expect(c.Create(ctx, &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec})).To(Succeed())
		Eventually(mayReboot).Should(HaveField("ExitCode", 2))

		Eventually(func() string {
			return c.Kubectl(ctx, "cordon", "worker-1", "--dry-run=server", "--as=system:serviceaccount:kube-system:kured").Output()
		}).Should(ContainSubstring("worker-1 runs " + namespace + "/copying"))
	})
})

// sentinelScript runs the manual's script for worker-1, with the role that the manual names.
func sentinelScript(ctx SpecContext, sentinel string) func() cluster.Result {
	GinkgoHelper()
	manual, err := os.ReadFile(filepath.Join(c.Root, "docs/kured.md"))
	Expect(err).NotTo(HaveOccurred())
	script := regexp.MustCompile("#!/bin/sh[^`]+").Find(manual)
	Expect(script).NotTo(BeEmpty())
	binary, err := c.Path(ctx, "nodegate")
	Expect(err).NotTo(HaveOccurred())
	host, err := c.As("host")
	Expect(err).NotTo(HaveOccurred())
	Expect(c.Grant(ctx, "nodegate-checker", "host")).To(Succeed())
	return func() cluster.Result {
		cmd := host.Command(ctx, "/bin/sh", "-c", string(script))
		cmd.Env = append(cmd.Env, "PATH="+filepath.Dir(binary), "KURED_NODE_ID=worker-1", "SENTINEL="+sentinel)
		return cluster.Run(cmd)
	}
}
