package cli

import (
	"encoding/binary"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf16"

	. "github.com/onsi/gomega"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

func TestRunFileReadsAsPeopleSaveIt(t *testing.T) {
	const spec = "version: v1.34.3\ndrain: {timeout: 5m}\n"
	const manifest = "apiVersion: nodegate.dev/v1alpha1\nkind: ClusterUpgrade\nspec:\n  version: v1.34.3\n  drain: {timeout: 5m}\n"
	var powerShell []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + manifest)) {
		powerShell = binary.LittleEndian.AppendUint16(powerShell, unit)
	}
	want := &v1alpha1.ClusterUpgrade{}
	want.Spec.Version, want.Spec.Drain.Timeout = "v1.34.3", "5m"
	for name, text := range map[string]string{
		"a spec":           spec,
		"a manifest":       manifest,
		"separators":       "---\n# tonight\n---\n" + manifest + "---\n",
		"Windows":          "\ufeff" + strings.ReplaceAll(manifest, "\n", "\r\n"),
		"UTF-16":           string(powerShell),
		"JSON":             `{"spec": {"version": "v1.34.3", "drain": {"timeout": "5m"}}}`,
		"from kubectl get": manifest + "metadata: {uid: u, resourceVersion: '7', creationTimestamp: 2026-01-02T03:04:05Z}\nstatus: {phase: Aborted}\n",
	} {
		NewWithT(t).Expect(parseRun([]byte(text))).To(Equal(want), name)
	}
}

func TestBadRunFileNamesItsCause(t *testing.T) {
	for text, cause := range map[string]string{
		"":                                   "holds 0 YAML documents",
		"force: 1\n---\nforce: 2":            "holds 2 YAML documents",
		"- version":                          "neither a ClusterUpgrade nor the spec of one",
		"kind: UpgradeSchedule":              `its kind is "UpgradeSchedule"`,
		"apiVersion: v1":                     `its apiVersion is "v1"`,
		"drain: {timout: 5m}\nReboot: Never": "unknown field \"Reboot\"\nunknown field \"drain.timout\"",
		"spec: {drain: {timout: 5m}}":        `unknown field "spec.drain.timout"`,
		"reboot: Never\nreboot: Always":      `"reboot" already defined`,
		"version: 1.34":                      "version must be an exact version",
		"drain: {timeout: 30}":               "drain.timeout must be a duration with its unit",
		"spec: {drain: {onBlocked: delete}}": "spec.drain.onBlocked must be a list",
		"executor: ssh":                      "executor must be a map",
		"nodes: {matchLabels: {gpu: true}}":  "in quotes",
		"paused: 1":                          "paused must be true or false",
		"snapshot: {keep: all}":              "snapshot.keep must be a whole number",
		strings.Repeat("#", 1<<20+1):         "larger than 1 MiB",
	} {
		_, err := parseRun([]byte(text))
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(cause)))
	}
}

func buildRunFromFlags(file string, args ...string) (*v1alpha1.ClusterUpgrade, error) {
	var flags runFlags
	cmd := &cobra.Command{}
	flags.add(cmd)
	flags.addUpgrade(cmd)
	if err := cmd.ParseFlags(append(args, "-f", "-")); err != nil {
		return nil, err
	}
	return flags.build(&app{in: strings.NewReader(file)})
}

func TestRunFlagsWinOverTheFileAndLeaveTheRest(t *testing.T) {
	g := NewWithT(t)
	run, err := buildRunFromFlags(
		"{version: v1.33.0, executor: {ssh: {secretName: keys, port: 2222}}, drain: {retryAfter: 1m, onBlocked: [wait]}}",
		"--to=1.34.3", "--via=1.33.9", "--reboot=if-required", "--ssh-user=ops", "--on-blocked=surge, Delete",
		"--drain-timeout=90s", "--force", "--skip-snapshot", "--max-unavailable=25%", "-l", "rack=a,gpu!=true")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(yaml.Marshal(run.Spec)).To(MatchYAML(`
version: v1.34.3
via: [v1.33.9]
reboot: IfRequired
executor: {ssh: {secretName: keys, port: 2222, user: ops}}
drain: {timeout: 1m30s, retryAfter: 1m, onBlocked: [surge, delete], force: true}
snapshot: {skip: true}
pools: [{name: workers, maxUnavailable: 25%}]
nodes: {matchLabels: {rack: a}, matchExpressions: [{key: gpu, operator: NotIn, values: ["true"]}]}`))
}

func TestARunFlagSetToFalseWinsOverTheFile(t *testing.T) {
	g := NewWithT(t)
	const file = "{drain: {force: true}, snapshot: {skip: true}}"
	g.Expect(buildRunFromFlags(file)).To(And(HaveField("Spec.Drain.Force", true), HaveField("Spec.Snapshot.Skip", true)))
	g.Expect(buildRunFromFlags(file, "--force=false", "--skip-snapshot=false")).To(Equal(&v1alpha1.ClusterUpgrade{}))
}

func TestBadRunFlagNamesItsCause(t *testing.T) {
	for flag, cause := range map[string]string{
		"--to=1.34":           `"1.34" is not an exact Kubernetes version`,
		"--via=latest":        `"latest" is not an exact Kubernetes version`,
		"--reboot=true":       "use IfRequired or Always",
		"--ssh-user=ops":      "needs --ssh-secret",
		"--drain-timeout=-1s": "is not a duration",
		"--drain-timeout=0":   "must be positive",
		"--selector=a in":     "reading --selector",
		"--selector=a=1,a=2":  "write 'a in (1,2)'",
		"--selector=a>1":      "cannot select nodes with < or >",
		"--max-unavailable=2": "cannot be combined with pools",
	} {
		_, err := buildRunFromFlags("pools: [{name: canary}]", flag)
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(cause)))
	}
}

func TestAVersionAsAnArgumentIsPointedToItsFlag(t *testing.T) {
	for _, cmd := range []*cobra.Command{newPlanCommand(&app{}), newUpgradeCommand(&app{})} {
		g := NewWithT(t)
		g.Expect(cmd.ValidateArgs([]string{"v1.34.3"})).To(MatchError(HaveSuffix(cmd.Name() + " --to v1.34.3")))
		g.Expect(cmd.ValidateArgs([]string{"worker-1"})).NotTo(Succeed())
		g.Expect(cmd.ValidateArgs(nil)).To(Succeed())
	}
}

func FuzzNodeSelector(f *testing.F) {
	for _, text := range []string{"a=1", "a==1,a=1", "a=2,a=1", "a!=1,!b", "a != ", "a in (1,2),b", "a notin ()", "a>0"} {
		f.Add(text, "a", "1")
	}
	f.Fuzz(func(t *testing.T, text, key, value string) {
		selector, err := parseNodeSelector(text)
		if err != nil {
			return
		}
		g := NewWithT(t)
		ours, err := metav1.LabelSelectorAsSelector(selector)
		g.Expect(err).NotTo(HaveOccurred())
		kubectls, err := labels.Parse(text)
		g.Expect(err).NotTo(HaveOccurred())
		for _, node := range []labels.Set{{}, {key: value}, labels.Merge(selector.MatchLabels, labels.Set{key: value})} {
			g.Expect(ours.Matches(node)).To(Equal(kubectls.Matches(node)), "a node with the labels %v", node)
		}
	})
}

func FuzzRunFile(f *testing.F) {
	f.Add("version: v1.34.3\ndrain: {timeout: 5m, onBlocked: [surge]}\npools: [{name: a, maxUnavailable: 25%}]")
	f.Add(`{"kind": "ClusterUpgrade", "metadata": {"name": "a", "uid": "u"}, "spec": {"reboot": "Always"}, "status": {"phase": "Failed"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		run, err := parseRun([]byte(text))
		if err != nil {
			return
		}
		g := NewWithT(t)
		g.Expect(run).To(And(HaveField("UID", BeEmpty()), HaveField("Status", BeZero())))
		printed, err := json.Marshal(run.Spec)
		g.Expect(err).NotTo(HaveOccurred())
		again, err := parseRun(printed)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(json.Marshal(again.Spec)).To(MatchJSON(printed))
	})
}

func FuzzExactVersion(f *testing.F) {
	for _, text := range []string{"v1.34.3", " 1.34.3+k3s1\n", "1.34", "vv1.34.3"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if version, err := parseExactVersion(text); err == nil {
			NewWithT(t).Expect(parseExactVersion(string(version))).To(Equal("v" + v1alpha1.Version(strings.TrimPrefix(strings.TrimSpace(text), "v"))))
		}
	})
}
