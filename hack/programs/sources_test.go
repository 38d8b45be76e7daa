package programs

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

// The test runs a copy of itself from a checkout's bin directory.
func TestAProgramFindsItsCheckoutFromAnyDirectory(t *testing.T) {
	const variable = "NODEGATE_TEST_CHECKOUT"
	g := NewWithT(t)
	if checkout := os.Getenv(variable); checkout != "" {
		g.Expect(Root()).To(Equal(checkout))
		return
	}
	checkout, err := filepath.EvalSymlinks(t.TempDir())
	g.Expect(err).NotTo(HaveOccurred())
	self, err := os.ReadFile(os.Args[0])
	g.Expect(err).NotTo(HaveOccurred())
	for name, content := range map[string][]byte{"hack/tools/go.mod": nil, "bin/program": self} {
		path := filepath.Join(checkout, name)
		g.Expect(os.MkdirAll(filepath.Dir(path), 0o700)).To(Succeed())
		g.Expect(os.WriteFile(path, content, 0o700)).To(Succeed())
	}

	program := exec.CommandContext(t.Context(), filepath.Join(checkout, "bin", "program"), "-test.run="+t.Name())
	program.Dir, program.Env = t.TempDir(), append(os.Environ(), variable+"="+checkout)
	output, err := program.CombinedOutput()
	g.Expect(err).NotTo(HaveOccurred(), string(output))
}
