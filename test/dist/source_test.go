//go:build dist

package dist_test

import (
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/test/cluster"
)

var _ = Describe("The last commit, fetched from a git URL", func() {
	var commit, elsewhere string

	BeforeEach(func() {
		commit, elsewhere = run(c.Root, "git", "rev-parse", "HEAD"), GinkgoT().TempDir()
		for name, value := range map[string]string{
			"GOPRIVATE": module, "GONOPROXY": module, "GOBIN": elsewhere, "GIT_ALLOW_PROTOCOL": "file",
			"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "url.file://" + origin + ".insteadOf", "GIT_CONFIG_VALUE_0": "https://" + module,
		} {
			GinkgoT().Setenv(name, value)
		}
	})

	It("installs with go install", func() {
		run(elsewhere, "go", "install", module+"/cmd/nodegate@"+commit)
		Expect(run(elsewhere, "./nodegate", "version")).To(ContainSubstring(commit[:12]))
	})

	It("lends drain to another module, without controller-runtime", func(ctx SpecContext) {
		Expect(os.CopyFS(elsewhere, os.DirFS("testdata"))).To(Succeed())
		run(elsewhere, "go", "mod", "init", "example.com/importer")
		run(elsewhere, "go", "get", module+"/drain@"+commit)
		run(elsewhere, "go", "build", "-mod=mod", ".")
		Expect(os.ReadFile(filepath.Join(elsewhere, "go.mod"))).NotTo(ContainSubstring("controller-runtime"))

		namespace := deployOn(ctx, "worker-2")
		Expect(cluster.Run(c.Command(ctx, filepath.Join(elsewhere, "importer"), "worker-2")).Err()).To(Succeed())
		expectMovedOff(ctx, namespace, "worker-2")
	})
})
