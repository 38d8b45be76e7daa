package cli

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestABlankFlagIsNotReadAsAbsent(t *testing.T) {
	for flag, args := range map[string][]string{
		"--selector":     {"reboot", "-l", "", "--when=Always", "--yes"},
		"--ssh-secret":   {"upgrade", "--to=v1.34.3", "--ssh-secret", " "},
		"--on-blocked":   {"plan", "--to=v1.34.3", "--on-blocked="},
		"--for-user":     {"check", "--for-user="},
		"--for-group":    {"check", "--for-user=a", "--for-group="},
		"--pod-selector": {"drain", "worker-1", "--pod-selector="},
	} {
		var output strings.Builder
		code := Main(append([]string{"nodegate", "--kubeconfig", t.TempDir()}, args...), strings.NewReader(""), &output, &output)
		g := NewWithT(t)
		g.Expect(output.String()).To(HavePrefix("error: %s is empty", flag))
		g.Expect(code).To(Equal(1))
	}
}
