//go:build linux

package reach

import (
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/host/tasks"
	"github.com/nodegate/nodegate/test/hosttest"
)

func TestMain(m *testing.M) { hosttest.Main(m, tasks.Do) }

var minute = metav1.Duration{Duration: time.Minute}

func (s *server) probe(t *testing.T, id, user string) (host.Report, error) {
	task := host.Task{ID: id, SSH: s.target(user), Timeout: minute, Probe: &host.Probe{SentinelOnly: true}}
	return Run(t.Context(), task, s.secret, t.Output())
}

func TestAnUpgradeOverSSHShowsTheShellOnlyFixedCommands(t *testing.T) {
	g, s := NewWithT(t), startServer(t)
	const flag = `--patches=/it's "$(a)" ; b`
	task := host.Task{ID: "a", SSH: s.target("ops"), Timeout: minute, Upgrade: &host.Upgrade{Version: "v1.34.3", NodeFlags: []string{flag}}}
	var log strings.Builder

	g.Expect(Run(t.Context(), task, s.secret, &log)).To(HaveField("Error", ""))

	g.Expect(s.seen()).To(Equal([]string{sudo + inspectCommand, sudo + installCommand, sudo + attachCommand}))
	g.Expect(s.Calls("kubeadm upgrade")).To(Equal([]string{"kubeadm upgrade node " + flag}))
	g.Expect(log.String()).To(ContainSubstring("+ systemctl restart kubelet"))
}

func TestRootNeedsNoSudoAndTheProgramIsCopiedOnlyIfItDiffers(t *testing.T) {
	g, s := NewWithT(t), startServer(t)
	s.Write(host.Binary, "an older release")

	g.Expect(s.probe(t, "a", "")).To(HaveField("Facts", Not(BeNil())))
	g.Expect(s.probe(t, "b", "root")).To(HaveField("Facts", Not(BeNil())))

	g.Expect(s.seen()).To(Equal([]string{inspectCommand, installCommand, attachCommand, inspectCommand, attachCommand}))
}

func TestHalfAProgramIsNotInstalled(t *testing.T) {
	g, s := NewWithT(t), startServer(t)
	shell := s.shell(installCommand)
	shell.Stdin = strings.NewReader(strings.Repeat("0", 64) + "\nthe first half")

	g.Expect(shell.Run()).To(MatchError("exit status 1"))
	g.Expect(s.List(host.StateDirectory)).To(BeEmpty())
}

func TestABrokenConnectionLosesTouchButNotTheWork(t *testing.T) {
	g, s := NewWithT(t), startServer(t)
	s.On("kubeadm upgrade *", `touch "$root/inside"; await /proceed`)
	task := host.Task{ID: "a", SSH: s.target("root"), Timeout: minute, Upgrade: &host.Upgrade{Version: "v1.34.3"}}
	lost := make(chan error, 1)
	go func() {
		_, err := Run(t.Context(), task, s.secret, io.Discard)
		lost <- err
	}()
	g.Eventually(s.Exists, time.Minute).WithArguments("/inside").Should(BeTrue())

	s.hangUp()
	g.Expect(<-lost).To(MatchError(HavePrefix("lost touch with the node")))

	s.Write("/proceed", "")
	g.Expect(Run(t.Context(), task, s.secret, io.Discard)).To(HaveField("Error", ""))
	g.Expect(s.Calls("kubeadm upgrade")).To(HaveLen(1))
}

func (s *server) reboot(t *testing.T) (host.Report, error) {
	task := host.Task{ID: "a", SSH: s.target("ops"), Timeout: minute, Reboot: &host.Reboot{BootID: hosttest.BootID}}
	return Run(t.Context(), task, s.secret, t.Output())
}

func TestARefusedRebootFailsForGoodWithTheCause(t *testing.T) {
	g, s := NewWithT(t), startServer(t)
	s.On("systemctl reboot", "echo 'Unit reboot.target is masked.' >&2; exit 1")

	g.Expect(s.reboot(t)).To(HaveField("Error", HaveSuffix("Unit reboot.target is masked.")))
}

func TestARebootThatCutsTheConnectionHasSucceeded(t *testing.T) {
	g, s := NewWithT(t), startServer(t)
	s.On("systemctl reboot", "await /proceed")
	s.sent = func(data []byte) {
		if strings.Contains(string(data), `{"log":`) {
			s.hangUp()
		}
	}

	g.Expect(s.reboot(t)).To(HaveField("Error", ""))
	s.Write("/proceed", "")
}

func TestALoginThatIsRefusedAroundARebootIsWorthAnotherTry(t *testing.T) {
	g, s := NewWithT(t), startServer(t)
	s.newUserKey()

	g.Expect(s.reboot(t)).Error().To(MatchError(And(HavePrefix("lost touch"), ContainSubstring("does not accept the Secret's key"))))
}

func TestAServerThatDropsTheLoginIsWorthAnotherTry(t *testing.T) {
	g, s := NewWithT(t), startServer(t)
	s.config.BannerCallback = func(ssh.ConnMetadata) string {
		s.hangUp()
		return ""
	}
	g.Expect(s.probe(t, "a", "root")).Error().To(MatchError(HavePrefix("lost touch with the node: logging in to 127.0.0.1")))
}

func TestABadSetUpFailsForGoodBeforeAnythingIsCopied(t *testing.T) {
	for message, prepare := range map[string]func(*server){
		"known_hosts has no entry for [127.0.0.1]:": func(s *server) { s.writeSecret(knownHostsFile, "") },
		"is not the one on line 2 of known_hosts": func(s *server) {
			_, other := newKey(s.g)
			s.writeSecret(knownHostsFile, "# nodes\n"+s.knownAs(other))
		},
		"key is revoked": func(s *server) {
			s.writeSecret(knownHostsFile, s.knownAs(s.hostKey)+"@revoked "+s.knownAs(s.hostKey))
		},
		"reading known_hosts from the Secret":             func(s *server) { _ = os.Remove(filepath.Join(s.secret, knownHostsFile)) },
		"reading ssh-privatekey from the Secret":          func(s *server) { s.writeSecret(privateKeyFile, "ssh-ed25519 AAAA the public half") },
		`does not accept the Secret's key for user "ops"`: func(s *server) { s.newUserKey() },
		"becoming root on the node: exit status 1: sudo: a password is required": func(s *server) {
			s.On("sudo *", "echo 'sudo: a password is required' >&2; exit 1")
		},
		`the node is "sparc64"`: func(s *server) { s.Install("/usr/bin/uname", "#!/bin/sh\necho sparc64\n") },
	} {
		g, s := NewWithT(t), startServer(t)
		prepare(s)

		g.Expect(s.probe(t, "a", "ops")).To(HaveField("Error", ContainSubstring(message)))
		g.Expect(s.Exists(host.StateDirectory)).To(BeFalse())
	}
}

func TestASecretSavedOnWindowsReadsTheSame(t *testing.T) {
	g, s := NewWithT(t), startServer(t)
	for _, name := range []string{privateKeyFile, knownHostsFile} {
		content, err := os.ReadFile(filepath.Join(s.secret, name))
		g.Expect(err).NotTo(HaveOccurred())
		s.writeSecret(name, "\ufeff"+strings.ReplaceAll(string(content), "\n", "\r\n"))
	}
	g.Expect(s.probe(t, "a", "root")).To(HaveField("Error", ""))
}

func TestAHostCertificateFromAKnownAuthorityIsAccepted(t *testing.T) {
	g, s := NewWithT(t), startServer(t)
	_, authority := newKey(g)
	certificate := &ssh.Certificate{
		Key: s.hostKey.PublicKey(), CertType: ssh.HostCert, ValidPrincipals: []string{"127.0.0.1"}, ValidBefore: ssh.CertTimeInfinity,
	}
	g.Expect(certificate.SignCert(rand.Reader, authority)).To(Succeed())
	signer, err := ssh.NewCertSigner(certificate, s.hostKey)
	g.Expect(err).NotTo(HaveOccurred())
	s.config.AddHostKey(signer)
	s.writeSecret(knownHostsFile, "@cert-authority "+s.knownAs(authority))

	g.Expect(s.probe(t, "a", "root")).To(HaveField("Error", ""))
}
