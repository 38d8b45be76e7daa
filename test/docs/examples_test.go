package docs_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/nodegate/nodegate/gates"
	_ "github.com/nodegate/nodegate/gates/cel"
	"github.com/nodegate/nodegate/hack/programs"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/schema"
)

// foreignGroups have no schema on the test cluster, so their objects need only be well-formed.
var foreignGroups = []string{"argoproj.io", "helm.toolkit.fluxcd.io", "monitoring.coreos.com", "policies.kyverno.io", "upgrade.cattle.io"}

func TestTheManualOnACluster(t *testing.T) {
	g := NewWithT(t)
	c, err := cluster.Start(t.Context(), cluster.Options{Nodes: cluster.Nodes(1, 3, "")})
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { g.Expect(c.Stop()).To(Succeed()) })
	// The first hour goes first, since Helm does not install over CRDs that it did not make.
	t.Run("the first hour", func(t *testing.T) { followTheFirstHour(t, c) })
	t.Run("every YAML example is valid", func(t *testing.T) { checkExamples(t, newJudge(t, c)) })
}

func checkExamples(t *testing.T, j judge) {
	for name, text := range manual(t) {
		for _, example := range examplesIn(name, text) {
			t.Run(example.place, func(t *testing.T) {
				if err := j.check(t.Context(), example.text); err != nil {
					t.Errorf("%s\n%v", example.text, err)
				}
			})
		}
	}
	for fault, text := range map[string]string{
		"a policy's gate":  "{apiVersion: nodegate.dev/v1alpha1, kind: Policy, gates: [{name: a, soke: {}}]}",
		"a resource":       "{apiVersion: nodegate.dev/v1alpha1, kind: ClusterUpgrade, metadata: {name: a}, spec: {reboot: Maybe}}",
		"a value":          "webhook: {timeout: 3}",
		"a policy's value": "policy: {gates: [{name: a, soke: {}}]}",
		"a piece of a run": "drain: {timout: 1m}",
		"a list of rules":  "- {name: a, action: forbid}",
		"a test":           "{policy: p.yaml, cases: [{name: a}]}",
		"an expression":    "gates: [{name: a, objects: {resource: pods, require: objet.a}}]",
		"an alert":         "groups: [{name: a, rules: [{alert: A, expr: 'up =='}]}]",
	} {
		t.Run("a fault in "+fault+" would be caught", func(t *testing.T) { NewWithT(t).Expect(j.check(t.Context(), text)).NotTo(Succeed()) })
	}
}

// judge has each example read by the program that would read it for a user.
type judge struct {
	*cluster.Cluster
	checkTestFile func(text []byte) error
}

func newJudge(t *testing.T, c *cluster.Cluster) judge {
	g := NewWithT(t)
	g.Expect(programs.Fetch(t.Context(), os.Stderr, programs.Promtool)).To(Succeed())
	g.Expect(c.Kubectl(t.Context(), "apply", "--server-side", "--force-conflicts", "--filename", root+"/charts/nodegate/files/crds").Err()).To(Succeed())
	g.Expect(c.Kubectl(t.Context(), "wait", "--for=condition=Established", "crds", "--all").Err()).To(Succeed())
	return judge{c, schema.Checker(t, root+"/docs/test.schema.json")}
}

func (j judge) check(ctx context.Context, text string) error {
	var document any
	if err := yaml.UnmarshalStrict([]byte(text), &document); err != nil {
		return err
	}
	fields, isMap := document.(map[string]any)
	switch {
	case !isMap:
		return j.checkPiece(ctx, object{"gates": document}, object{"rules": document}, object{"hooks": document})
	case fields["kind"] == gates.PolicyKind:
		return checkPolicy(text)
	case fields["kind"] != nil:
		return j.checkObject(ctx, text)
	case fields["cases"] != nil:
		return j.checkTestFile([]byte(text))
	case fields["inhibit_rules"] != nil:
		return nil // test/e2e/operator gives it to a real Alertmanager.
	case fields["groups"] != nil:
		return j.pipe(ctx, text, programs.Promtool.Path("promtool"), "check", "rules", "/dev/stdin").Err()
	case len(fields) == 1 && fields["spec"] != nil:
		spec, _ := fields["spec"].(object)
		return j.checkPiece(ctx, spec)
	default:
		return j.checkPiece(ctx, fields)
	}
}

func checkPolicy(text string) error {
	_, err := gates.Parse([]byte(text))
	return err
}

func (j judge) checkObject(ctx context.Context, text string) error {
	var meta metav1.PartialObjectMetadata
	if err := yaml.Unmarshal([]byte(text), &meta); err != nil {
		return err
	}
	if slices.Contains(foreignGroups, meta.GroupVersionKind().Group) {
		return nil
	}
	if meta.Namespace != "" {
		if err := j.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: meta.Namespace}}); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	if meta.Kind == "ConfigMap" && meta.Name == "nodegate-policy" {
		if err := checkPolicy(text); err != nil {
			return err
		}
	}
	return j.pipe(ctx, text, "kubectl", "create", "--dry-run=server", "--validate=strict", "--filename=-").Err()
}

type object = map[string]any

// checkPiece accepts an example with no kind if it is valid as any of the things that it could be part of.
func (j judge) checkPiece(ctx context.Context, readings ...object) error {
	var complaints []error
	for _, piece := range readings {
		for _, whole := range []struct {
			name  string
			check func() error
		}{
			{"a policy", func() error { return checkPolicy(policyAround(piece)) }},
			{"chart values", func() error { return j.checkValues(ctx, piece) }},
			{"a ClusterUpgrade's spec", func() error {
				return j.checkObject(ctx, resourceAround("ClusterUpgrade", object{"version": cluster.Version}, piece))
			}},
			{"an UpgradeSchedule's spec", func() error {
				return j.checkObject(ctx, resourceAround("UpgradeSchedule", object{"schedule": "0 2 * * *"}, piece))
			}},
		} {
			err := whole.check()
			if err == nil {
				return nil
			}
			complaints = append(complaints, fmt.Errorf("as %s: %w", whole.name, err))
		}
	}
	return errors.Join(complaints...)
}

func (j judge) checkValues(ctx context.Context, values object) error {
	rendered := j.pipe(ctx, encode(values), "helm", "template", root+"/charts/nodegate",
		"--kube-version", cluster.Version, "--values=-", "--show-only", "templates/policy.yaml")
	if err := rendered.Err(); err != nil {
		return err
	}
	return checkPolicy(rendered.Stdout)
}

// policyAround supplies what a piece leaves out: the header, and the gates that its rules name.
func policyAround(piece object) string {
	var policy struct{ Rules []struct{ Gates []string } }
	_ = yaml.Unmarshal([]byte(encode(piece)), &policy) // Parse explains a wrong shape better
	names := []string{"any"}
	for _, rule := range policy.Rules {
		names = append(names, rule.Gates...)
	}
	var standIns []object
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		standIns = append(standIns, object{"name": name, "soak": object{"duration": "1m"}})
	}
	whole := object{"apiVersion": gates.APIVersion, "kind": gates.PolicyKind, "gates": standIns}
	maps.Copy(whole, piece)
	return encode(whole)
}

func resourceAround(kind string, spec, piece object) string {
	maps.Copy(spec, piece)
	return encode(object{"apiVersion": gates.APIVersion, "kind": kind, "metadata": object{"name": "example"}, "spec": spec})
}

func encode(value object) string {
	text, _ := yaml.Marshal(value) // what came from YAML can go back
	return string(text)
}

func (j judge) pipe(ctx context.Context, input, program string, args ...string) cluster.Result {
	cmd := j.Command(ctx, program, args...)
	cmd.Stdin = strings.NewReader(input)
	return cluster.Run(cmd)
}
