package host

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestATaskGivesTheKubeletNothingToExpand(t *testing.T) {
	g := NewWithT(t)
	task := Task{ID: "a", Timeout: metav1.Duration{Duration: time.Minute}, Probe: &Probe{SentinelCommand: []string{"$(NODEGATE_NODE)", `$$ \$`}}}

	g.Expect(task.Encode()).NotTo(ContainSubstring("$"))
	g.Expect(ParseTask([]byte(task.Encode()))).To(Equal(task))
}

func TestBadTasksAreRefusedWithTheCause(t *testing.T) {
	const valid = `"id":"a","timeout":"1m",`
	for fields, cause := range map[string]string{
		`"id":"../a","timeout":"1m","probe":{}`:        `id "../a" is not`,
		`"id":"a","probe":{}`:                          "the timeout must be positive",
		`"id":"a","timeout":"1m"`:                      "exactly one of",
		valid + `"probe":{},"snapshot":{}`:             "exactly one of",
		valid + `"probe":{"newer":true}`:               `unknown field "newer"`,
		valid + `"probe":{"versions":["latest"]}`:      `version "latest"`,
		valid + `"probe":{"versions":["v1.034"]}`:      `version "v1.034"`,
		valid + `"probe":{"sentinelPath":"a"}`:         `sentinel path "a" is not absolute`,
		valid + `"snapshot":{"directory":"~/a"}`:       `snapshot directory "~/a" is not absolute`,
		valid + `"snapshot":{"keep":-1}`:               "cannot keep -1",
		valid + `"upgrade":{"version":"v1.34"}`:        `version "v1.34" is not a release`,
		valid + `"upgrade":{"version":"v1.35.0-rc.1"}`: "is not a release",
		valid + `"reboot":{}`:                          "boot ID",
		valid + `"probe":{},"ssh":{}`:                  "address",

		valid + `"upgrade":{"version":"v1.34.3","applyFlags":["--force"]}`: `"--force" is refused`,
		valid + `"upgrade":{"version":"v1.34.3","nodeFlags":["--force"]}`:  `"--force" is refused`,
	} {
		NewWithT(t).Expect(ParseTask([]byte("{"+fields+"}"))).Error().To(MatchError(ContainSubstring(cause)), fields)
	}
}

func TestKubeadmIsNeverForced(t *testing.T) {
	g := NewWithT(t)
	for _, flag := range []string{"--force", "--force=true", "-f", "-f=1", "-yf", "-fy", "-fv5", " --force", "--dry-run"} {
		g.Expect(ValidateKubeadmFlags([]string{"--v=2", flag})).To(MatchError(ContainSubstring("is refused")), flag)
	}
	g.Expect(ValidateKubeadmFlags([]string{
		"--patches", "/etc/force", "--config=/f", "--skip-phases=addon/coredns", "--ignore-preflight-errors=ImagePull", "-v=5",
	})).To(Succeed())
}

func TestAFlagAndItsValueAreNotOneArgumentWithASpace(t *testing.T) {
	g := NewWithT(t)
	g.Expect(ValidateKubeadmFlags([]string{"--patches /etc/patches"})).To(MatchError(ContainSubstring("write it as --name=value")))
	g.Expect(ValidateKubeadmFlags([]string{"--patches=/my patches", "--config", "/my config"})).To(Succeed())
}
