package cluster

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

const victimVariable = "NODEGATE_TEST_VICTIM"

func TestNothingOutlivesItsOwner(t *testing.T) {
	if os.Getenv(victimVariable) != "" {
		beVictim(t)
	}
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			g := NewWithT(t)
			owner := exec.CommandContext(t.Context(), os.Args[0], "-test.run=TestNothingOutlivesItsOwner")
			owner.Env = append(os.Environ(), victimVariable+"=1")
			owner.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			// The pipe ends only when the owner, its child and its grandchild have all gone.
			output, input, err := os.Pipe()
			g.Expect(err).NotTo(HaveOccurred())
			owner.Stdout = input
			g.Expect(owner.Start()).To(Succeed())
			g.Expect(input.Close()).To(Succeed())
			g.Expect(output.SetDeadline(time.Now().Add(time.Minute))).To(Succeed())
			line, _, err := bufio.NewReader(output).ReadLine()
			g.Expect(err).NotTo(HaveOccurred())
			dir := string(line)
			g.Expect(dir).To(BeADirectory())

			// A terminal signals the whole foreground group.
			g.Expect(syscall.Kill(-owner.Process.Pid, signal)).To(Succeed())
			g.Expect(owner.Wait()).NotTo(Succeed())
			g.Expect(io.ReadAll(output)).To(BeEmpty())
			g.Eventually(dir, time.Minute).ShouldNot(BeADirectory())
		})
	}
}

func beVictim(t *testing.T) {
	box, err := newSandbox()
	if err != nil {
		t.Fatal(err)
	}
	child := box.command(t.Context(), "sh", "-c", fmt.Sprintf("sleep 300 & echo %q; wait", box.dir))
	child.Stdout = os.Stdout
	t.Fatal(child.Run())
}
