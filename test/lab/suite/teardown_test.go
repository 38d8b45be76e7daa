//go:build lab

package suite

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// traces are what the lab has on this machine, found by looking and not by asking the lab.
type traces struct {
	Processes, Mounts, Cgroups, Namespaces, Files []string
}

func expectCleanTearDown(ctx context.Context) {
	By("taking the lab down, which leaves no process, mount, cgroup, namespace or file")
	dir, prefix := filepath.Dir(cluster.Kubeconfig()), cluster.Prefix()
	networks := map[string]bool{}
	for _, path := range glob("/run/netns/" + prefix + "*") {
		network, err := exec.CommandContext(ctx, "stat", "--printf=net:[%i]", path).Output()
		Expect(err).NotTo(HaveOccurred())
		networks[string(network)] = true
	}
	before := findTraces(ctx, dir, prefix, networks)
	Expect([][]string{before.Processes, before.Mounts, before.Cgroups, before.Namespaces, before.Files}).To(HaveEach(Not(BeEmpty())))

	Expect(cluster.Down(ctx)).To(Succeed())
	cluster = nil
	Eventually(findTraces).WithContext(ctx).WithArguments(dir, prefix, networks).Should(BeZero())
}

func findTraces(ctx context.Context, dir, prefix string, networks map[string]bool) traces {
	found := traces{Namespaces: glob("/run/netns/" + prefix + "*"), Files: glob(dir)}
	for _, process := range glob("/proc/[0-9]*") {
		// A process that has just ended has neither.
		network, _ := os.Readlink(process + "/ns/net")
		cgroups, _ := os.ReadFile(process + "/cgroup")
		if networks[network] || network != "" && strings.Contains(string(cgroups), prefix) {
			found.Processes = append(found.Processes, process)
		}
	}
	mounts, err := os.ReadFile("/proc/self/mounts")
	Expect(err).NotTo(HaveOccurred())
	for mount := range strings.Lines(string(mounts)) {
		if strings.Contains(mount, prefix) || strings.Contains(mount, dir) {
			found.Mounts = append(found.Mounts, mount)
		}
	}
	// find complains of other programs' cgroups that vanish under it, and goes on.
	cgroups, _ := exec.CommandContext(ctx, "find", "/sys/fs/cgroup", "-name", prefix+"*", "-prune").Output()
	found.Cgroups = append(found.Cgroups, strings.Fields(string(cgroups))...)
	return found
}

func glob(pattern string) []string {
	paths, err := filepath.Glob(pattern)
	Expect(err).NotTo(HaveOccurred())
	return paths
}
