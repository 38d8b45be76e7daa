package compat_test

import (
	"context"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/nodegate/nodegate/test/cluster"
)

func (s *scene) describeManual() {
	It("has policies that are still valid", func(ctx context.Context) {
		for _, policy := range s.yamlExamples(`(?m)^(kind: Policy$|gates:|defaults:)`) {
			// A piece that has only defaults lacks the gate that a policy needs.
			if !regexp.MustCompile(`(?m)^gates:`).MatchString(policy) {
				policy += "gates: [{name: nodes, nodesReady: {}}]\n"
			}
			Expect(s.pipe(ctx, policy, "nodegate", "validate", "-").Err()).To(Succeed(), policy)
		}
	})

	It("has runs, schedules and overrides that are still accepted", func(ctx context.Context) {
		objects := s.yamlExamples(`(?m)^kind: (ClusterUpgrade|UpgradeSchedule|GateOverride)$`)
		succeed(s.Apply(ctx, strings.Join(objects, "---\n"), "--dry-run=server", "--validate=strict"))
	})

	It("has commands and flags that still exist", func(ctx context.Context) {
		var old, current []string
		for _, section := range strings.Split(read(s.release.path("docs/reference/cli.md")), "\n## ")[1:] {
			command, help, _ := strings.Cut(section, "\n")
			old = append(old, commandAndFlags(command, help)...)
			// For an unknown subcommand, the help is that of its parent.
			if help := s.Nodegate(ctx, append(strings.Fields(command)[1:], "--help")...).Stdout; strings.Contains(help, "Usage:\n  "+command+" ") {
				current = append(current, commandAndFlags(command, help)...)
			}
		}
		Expect(old).To(ContainElements("nodegate import kured", "nodegate upgrade --yes", "nodegate upgrade -y"))
		Expect(s.release.lost(old, current)).To(BeEmpty())
	})

	It("has chart values that still exist", func(ctx context.Context) {
		old := valueNames(codeBlocks(read(s.release.path("docs/reference/values.md")), "yaml")[0])
		Expect(old).To(ContainElement("monitoring.rules.enabled"))
		Expect(s.release.lost(old, valueNames(succeed(s.Helm(ctx, "show", "values", s.chart()))))).To(BeEmpty())
	})

	It("has default values that the chart accepts, as --reuse-values would pass them", func(ctx context.Context) {
		values := parseValues(read(s.release.path("charts/nodegate/values.yaml")))
		for _, name := range s.release.removed {
			unstructured.RemoveNestedField(values, strings.Split(name, ".")...)
		}
		succeed(s.pipe(ctx, string(must(yaml.Marshal(values))), "helm", "template", s.chart(), "--kube-version", cluster.Version, "--values=-"))
	})
}

func (s *scene) chart() string { return filepath.Join(s.Root, "charts", "nodegate") }

// yamlExamples are the old manual's example files and YAML blocks that match the pattern.
func (s *scene) yamlExamples(pattern string) []string {
	GinkgoHelper()
	var examples []string
	for _, path := range must(filepath.Glob(s.release.path("docs/examples/*.yaml"))) {
		examples = append(examples, read(path))
	}
	for _, path := range append(must(filepath.Glob(s.release.path("docs/*.md"))), s.release.path("README.md")) {
		examples = append(examples, codeBlocks(read(path), "yaml")...)
	}
	wanted := regexp.MustCompile(pattern)
	examples = slices.DeleteFunc(examples, func(example string) bool { return !wanted.MatchString(example) })
	Expect(examples).NotTo(BeEmpty())
	return examples
}

func commandAndFlags(command, help string) []string {
	names := []string{command}
	for _, flag := range slices.Concat(captures(`(?m)^  (-\w), --`, help), captures(`(?m)^  (?:-\w,|   ) (--[\w-]+)`, help)) {
		names = append(names, command+" "+flag)
	}
	return names
}

func parseValues(text string) (values map[string]any) {
	GinkgoHelper()
	Expect(yaml.Unmarshal([]byte(text), &values)).To(Succeed())
	return values
}

// valueNames are the keys of a values file, such as webhook and webhook.timeoutSeconds.
func valueNames(text string) []string { return keysUnder("", parseValues(text)) }

func keysUnder(prefix string, values map[string]any) []string {
	var names []string
	for key, value := range values {
		inner, _ := value.(map[string]any)
		names = slices.Concat(names, []string{prefix + key}, keysUnder(prefix+key+".", inner))
	}
	return names
}

// lost are the old names that have gone with no step in the changelog. A mention
// there is not enough, since the changelog also speaks of names that stay.
func (r *release) lost(old, current []string) []string {
	since, _, _ := strings.Cut(read(filepath.Join(checkout, "CHANGELOG.md")), "\n## "+r.version+"\n")
	steps := strings.Join(captures(`(?s)### To upgrade\n(.*?)(?:\n#|$)`, since), "\n")
	return slices.DeleteFunc(old, func(name string) bool {
		lastWord := name[strings.LastIndex(name, " ")+1:]
		return slices.Contains(current, name) || slices.Contains(r.removed, name) && strings.Contains(steps, lastWord)
	})
}
