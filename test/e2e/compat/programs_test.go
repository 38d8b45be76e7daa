package compat_test

import (
	"context"
	"fmt"
	"go/format"
	"go/token"
	"path/filepath"
	"strconv"
	"strings"
	"text/template"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"github.com/nodegate/nodegate/test/cluster"
)

const module = "github.com/nodegate/nodegate"

// waitForPod is the policy of a program that waits while a pod of that app is on its node.
const waitForPod = "gates: [{name: busy, noPods: {selector: app=%s}}]"

func (s *scene) describePrograms() {
	// Every program is a package of the rebooter's module, which is outside nodegate's.
	var dir, page string
	var rebooter *cluster.User
	build := func(ctx context.Context, name string) string {
		GinkgoHelper()
		binary := filepath.Join(dir, name, "program")
		// With -mod=mod the module takes up the checkout's dependencies, as after a go get.
		succeed(goIn(ctx, filepath.Join(dir, name), "build", "-mod=mod", "-ldflags=-s -w", "-o", binary))
		return binary
	}

	BeforeAll(func(ctx context.Context) {
		dir, page = s.release.path("test/rebooter"), read(s.release.path("docs/libraries.md"))
		succeed(goIn(ctx, dir, "mod", "edit", "-replace", module+"="+s.Root))
		sums := filepath.Join(dir, "go.sum")
		write(sums, read(sums)+read(filepath.Join(s.Root, "go.sum")))

		rebooter = must(s.AsServiceAccount(ctx, s.namespace, "rebooter"))
		Expect(s.Grant(ctx, "cluster-admin", "system:serviceaccount:"+s.namespace+":rebooter")).To(Succeed())
	})

	It("include a rebooter that waits, drains, reboots and uncordons", func(ctx context.Context) {
		const node = "rebooted"
		binary, policy, sentinel := build(ctx, "."), filepath.Join(dir, "policy.yaml"), filepath.Join(dir, "reboot-required")
		s.addNodeWithPod(ctx, node)
		s.startPod(ctx, "build", node)
		write(policy, fmt.Sprintf(waitForPod, "build"))
		write(sentinel, "")
		// All that the program sees of a reboot is that the sentinel goes.
		args := []string{"-node", node, "-policy", policy, "-sentinel", sentinel, "rm", sentinel}

		session := must(gexec.Start(rebooter.Command(ctx, binary, args...), GinkgoWriter, GinkgoWriter))
		Eventually(session.Err).Should(gbytes.Say("busy is closed"))
		Expect(s.node(ctx, node).Spec.Unschedulable).To(BeFalse())

		succeed(s.Kubectl(ctx, "delete", "deployment", "build", "-n", s.namespace))
		Eventually(session).Should(gexec.Exit(0))
		Expect(sentinel).NotTo(BeAnExistingFile())
		s.expectDrained(ctx, node)

		succeed(cluster.Run(rebooter.Command(ctx, binary, args...)))
		Expect(s.node(ctx, node).Spec.Unschedulable).To(BeFalse())
	})

	It("include snippets that drain a node or name a closed gate", func(ctx context.Context) {
		snippets := codeBlocks(page, "go")
		Expect(snippets).NotTo(BeEmpty())
		var source strings.Builder
		wrapper := must(template.New("").Funcs(template.FuncMap{"contains": strings.Contains}).Parse(read("testdata/snippets.go.tmpl")))
		Expect(wrapper.Execute(&source, snippets)).To(Succeed())
		write(filepath.Join(dir, "snippets", "main.go"), source.String())
		binary := build(ctx, "snippets")

		for number, snippet := range snippets {
			node := fmt.Sprintf("snippet-%d", number)
			s.addNodeWithPod(ctx, node)
			result := cluster.Run(rebooter.Command(ctx, binary, strconv.Itoa(number), node, fmt.Sprintf(waitForPod, node)))
			Expect(result.Err()).To(Succeed(), snippet)
			if strings.Contains(snippet, "drain.") {
				s.expectDrained(ctx, node)
			} else {
				Expect(result.Stderr).To(ContainSubstring("busy is closed"), snippet)
			}
		}
	})

	for _, name := range []string{"drain", "gates"} {
		It("can use every name of "+name+" that the page shows", func(ctx context.Context) {
			uses := readLibrary(s.release.path(name), page).uses()
			Expect(uses).NotTo(BeEmpty())
			source := fmt.Sprintf("package names\nimport %q\n%s\n", module+"/"+name, strings.Join(uses, "\n"))
			GinkgoWriter.Println(source)
			write(filepath.Join(dir, "names-"+name, "names.go"), source)
			build(ctx, "names-"+name)
		})

		It("include examples of "+name+" that print the same", func(ctx context.Context) {
			examples := readLibrary(s.release.path(name), page).examples()
			Expect(examples).NotTo(BeEmpty())
			for _, example := range examples {
				By("Example" + example.Name)
				var source strings.Builder
				Expect(format.Node(&source, token.NewFileSet(), example.Play)).To(Succeed())
				folder := "example-" + name + example.Name
				write(filepath.Join(dir, folder, "main.go"), source.String())
				Expect(succeed(cluster.Run(s.Command(ctx, build(ctx, folder))))).To(Equal(example.Output))
			}
		})
	}
}

// addNodeWithPod names the pod's app after the node.
func (s *scene) addNodeWithPod(ctx context.Context, node string) {
	GinkgoHelper()
	Expect(s.AddNodes(ctx, cluster.Node{Name: node})).To(Succeed())
	s.startPod(ctx, node, node)
}

func (s *scene) expectDrained(ctx context.Context, node string) {
	GinkgoHelper()
	Expect(s.node(ctx, node).Spec.Unschedulable).To(BeTrue(), node)
	Expect(s.podsOn(ctx, node, node)).To(BeEmpty())
}
