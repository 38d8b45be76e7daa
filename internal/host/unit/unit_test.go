//go:build linux

package unit_test

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/host/system"
	"github.com/nodegate/nodegate/internal/host/tasks"
	"github.com/nodegate/nodegate/internal/host/unit"
	"github.com/nodegate/nodegate/test/hosttest"
)

func TestMain(m *testing.M) { hosttest.Main(m, tasks.Do) }

var minute = metav1.Duration{Duration: time.Minute}

func upgrade(id string) host.Task {
	return host.Task{ID: id, Timeout: minute, Upgrade: &host.Upgrade{Version: "v1.34.3"}}
}

func attach(ctx context.Context, machine system.Machine, task host.Task) (host.Report, error) {
	var answer strings.Builder
	if err := unit.Attach(ctx, machine, strings.NewReader(task.Encode()), &answer); err != nil {
		return host.Report{}, err
	}
	reports := strings.Split(strings.TrimSpace(answer.String()), "\n")
	return host.ParseReport(reports[len(reports)-1])
}

// leaveInsideKubeadm starts a task and stops following it, as a killed pod does.
// kubeadm goes on when the node has the file /proceed.
func leaveInsideKubeadm(t *testing.T, node *hosttest.Node, task host.Task) {
	node.On("kubeadm upgrade *", `echo kubeadm speaks; touch "$root/inside"; await /proceed`)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	left := make(chan error, 1)
	go func() {
		_, err := attach(ctx, node.Machine, task)
		left <- err
	}()
	g := NewWithT(t)
	g.Eventually(node.Exists, time.Minute).WithArguments("/inside").Should(BeTrue())
	// The unit copies the output to the log, and a test may kill it next.
	g.Eventually(node.Read, time.Minute).WithArguments("/var/lib/nodegate/tasks/" + task.ID + "/log").Should(ContainSubstring("kubeadm speaks"))
	cancel()
	g.Expect(<-left).To(MatchError(context.Canceled))
}

func signalUnit(g Gomega, node *hosttest.Node, signal syscall.Signal) {
	pid, err := strconv.Atoi(strings.TrimSpace(node.Read("/fake/units")))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(syscall.Kill(pid, signal)).To(Succeed())
}

func TestWorkOutlivesItsPodAndIsNotRepeated(t *testing.T) {
	g, node := NewWithT(t), hosttest.AptNode(t)
	leaveInsideKubeadm(t, node, upgrade("a"))
	node.Write("/proceed", "")
	g.Eventually(node.Installed, time.Minute).WithArguments("kubelet").Should(Equal("1.34.3-2.1"))

	for range 2 {
		var log strings.Builder
		node.Log = &log
		g.Expect(attach(t.Context(), node.Machine, upgrade("a"))).To(Equal(host.Report{Log: "/var/lib/nodegate/tasks/a/log"}))
		g.Expect(log.String()).To(And(ContainSubstring("kubeadm speaks"), Equal(node.Read("/var/lib/nodegate/tasks/a/log"))))
	}
	g.Expect(node.Calls("kubeadm upgrade")).To(HaveLen(1))
}

func TestPodsThatRaceDoTheWorkOnce(t *testing.T) {
	g, node := NewWithT(t), hosttest.AptNode(t)
	var pods errgroup.Group
	reports := make([]host.Report, 3)
	for i := range reports {
		pods.Go(func() (err error) {
			reports[i], err = attach(t.Context(), node.Machine, upgrade("a"))
			return err
		})
	}
	g.Expect(pods.Wait()).To(Succeed())
	g.Expect(reports).To(HaveEach(HaveField("Error", "")))
	g.Expect(node.Calls("kubeadm upgrade")).To(HaveLen(1))
}

func TestAFailureIsReplayedWithTheToolsOutputAndOnlyANewIDRetries(t *testing.T) {
	g, node := NewWithT(t), hosttest.AptNode(t)
	node.On("kubeadm upgrade *", "once fail && seq 5000 && echo 'manifests were rolled back' >&2 && exit 1")

	for range 2 {
		g.Expect(attach(t.Context(), node.Machine, upgrade("a"))).To(And(
			HaveField("Error", "running kubeadm upgrade node: kubeadm: exit status 1"),
			HaveField("Output", ContainSubstring("5000\nmanifests were rolled back"))))
	}
	g.Expect(attach(t.Context(), node.Machine, upgrade("b"))).To(HaveField("Error", ""))
}

func TestWorkThatDiesIsReportedAndNotStartedAgain(t *testing.T) {
	for signal, message := range map[syscall.Signal]string{syscall.SIGKILL: "the work was interrupted", syscall.SIGTERM: "terminated"} {
		g, node := NewWithT(t), hosttest.AptNode(t)
		leaveInsideKubeadm(t, node, upgrade("a"))

		signalUnit(g, node, signal)

		g.Expect(attach(t.Context(), node.Machine, upgrade("a"))).To(And(
			HaveField("Error", ContainSubstring(message)), HaveField("Output", ContainSubstring("kubeadm speaks"))))
		g.Expect(node.Calls("systemd-run")).To(HaveLen(1))
	}
}

func TestWorkEndsAtItsDeadline(t *testing.T) {
	g, node := NewWithT(t), hosttest.AptNode(t)
	node.On("apt-get *", "await /never")
	task := upgrade("a")
	task.Timeout.Duration = time.Second

	g.Expect(attach(t.Context(), node.Machine, task)).To(HaveField("Error", ContainSubstring("timed out after 1s")))
}

var reboot = host.Task{ID: "a", Timeout: minute, Reboot: &host.Reboot{BootID: hosttest.BootID}}

func TestARefusedRebootFailsWithTheCause(t *testing.T) {
	g, node := NewWithT(t), hosttest.AptNode(t)
	node.On("systemctl reboot", "echo 'Unit reboot.target is masked.' >&2; exit 1")
	node.On("systemctl is-system-running", "echo degraded; exit 1")

	for range 2 {
		g.Expect(attach(t.Context(), node.Machine, reboot)).To(HaveField("Error", HaveSuffix("Unit reboot.target is masked.")))
	}
	g.Expect(node.Calls("systemctl reboot")).To(HaveLen(1))
}

func TestWhatAShutdownBreaksIsNoFailureOfTheReboot(t *testing.T) {
	for harm, cause := range map[string]func(*hosttest.Node){
		"systemctl is cut off": func(n *hosttest.Node) { n.On("systemctl reboot", "echo Connection reset by peer >&2; exit 1") },
		"the unit is refused":  func(n *hosttest.Node) { n.On("systemd-run *", "echo Transaction is destructive >&2; exit 1") },
		"the unit is killed": func(n *hosttest.Node) {
			n.Write("/var/lib/nodegate/tasks/a/log", "rebooting in 30s")
		},
	} {
		g, node := NewWithT(t), hosttest.AptNode(t)
		cause(node)
		g.Expect(attach(t.Context(), node.Machine, reboot)).NotTo(HaveField("Error", ""), "%s on a node that stays up", harm)

		node.On("systemctl is-system-running", "once stop && echo stopping && exit 1")
		g.Expect(attach(t.Context(), node.Machine, reboot)).To(HaveField("Error", ""), "%s in the shutdown", harm)

		node.Write("/proc/sys/kernel/random/boot_id", "the-next-boot\n")
		g.Expect(attach(t.Context(), node.Machine, reboot)).To(HaveField("Error", ""), "%s, seen after the boot", harm)
	}
}

func TestARerunDoesNotRepeatAReboot(t *testing.T) {
	g, node, task := NewWithT(t), hosttest.AptNode(t), reboot
	for range 2 {
		g.Expect(attach(t.Context(), node.Machine, task)).To(HaveField("Error", ""))
	}

	node.Write("/proc/sys/kernel/random/boot_id", "the-next-boot\n")
	for _, task.ID = range []string{"a", "b"} {
		g.Expect(attach(t.Context(), node.Machine, task)).To(HaveField("Error", ""))
	}
	g.Expect(node.Calls("systemctl reboot")).To(HaveLen(1))
}

func TestWorkThatCannotStartFailsForGood(t *testing.T) {
	for message, prepare := range map[string]func(*hosttest.Node){
		"the node does not run systemd": func(n *hosttest.Node) { n.Remove("/run/systemd") },
		"Failed to connect to bus":      func(n *hosttest.Node) { n.On("systemd-run *", "echo Failed to connect to bus >&2; exit 1") },
		"see journalctl -u nodegate-a.service": func(n *hosttest.Node) {
			n.On("systemd-run *", "exit 0")
			n.Sleep = func(context.Context, time.Duration) error { return nil }
		},
		"different work under the ID a": func(n *hosttest.Node) {
			n.Write("/var/lib/nodegate/tasks/a/task.json", `{"id":"a","timeout":"1m","upgrade":{"version":"v1.33.4"}}`)
		},
	} {
		node := hosttest.AptNode(t)
		prepare(node)
		NewWithT(t).Expect(attach(t.Context(), node.Machine, upgrade("a"))).To(HaveField("Error", ContainSubstring(message)))
	}
}

func TestOldLogsArePrunedButProbesDoNotPushOutAnUpgrade(t *testing.T) {
	g, node := NewWithT(t), hosttest.AptNode(t)
	probe := func(id string) host.Task {
		return host.Task{ID: id, Timeout: minute, Probe: &host.Probe{SentinelOnly: true}}
	}
	record := func(task host.Task, days int) {
		node.Write("/var/lib/nodegate/tasks/"+task.ID+"/task.json", task.Encode())
		then := time.Now().AddDate(0, 0, -days)
		g.Expect(os.Chtimes(node.Path("/var/lib/nodegate/tasks", task.ID), then, then)).To(Succeed())
	}
	record(upgrade("upgrade"), 100)
	for days := 1; days <= 15; days++ {
		record(probe(fmt.Sprint(days)), days)
	}

	g.Expect(attach(t.Context(), node.Machine, probe("new"))).To(HaveField("Facts", Not(BeNil())))
	g.Expect(node.List("/var/lib/nodegate/tasks")).To(ConsistOf(strings.Fields("upgrade new 1 2 3 4 5 6 7 8 9")))
}
