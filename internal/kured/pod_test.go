package kured

import (
	"os/exec"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// withPod is a manifest in the namespace ops whose pod and kured container have these further fields.
func withPod(pod, container string) string {
	return "{kind: DaemonSet, metadata: {name: kured, namespace: ops}, spec: {template: {spec: {containers: [{image: kured, " + container + "}], " + pod + "}}}}"
}

func mustFind(t *testing.T, manifest string) *Installation {
	t.Helper()
	found, err := InManifest([]byte(manifest), "")
	NewWithT(t).Expect(found, err).To(HaveLen(1))
	return &found[0]
}

func TestTheScheduleCoversOnlyKuredsNodes(t *testing.T) {
	const (
		all     = "<none>"
		workers = "!" + controlPlaneRole + ",!" + formerControlPlaneRole
		anyNode = "tolerations: [{operator: Exists}], "
		ssd     = "{matchExpressions: [{key: disk, operator: In, values: [ssd, 2]}]}"
	)
	terms := func(terms string) string {
		return anyNode + "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + terms + "]}}}"
	}
	for _, c := range []struct {
		pod, nodes string
		suspended  bool
	}{
		{"", workers, false},
		{"tolerations: [{key: " + formerControlPlaneRole + "}]", workers, false},
		{"tolerations: [{key: " + controlPlaneRole + ", effect: NoExecute}]", workers, false},
		{"tolerations: [{key: " + controlPlaneRole + ", value: 'true'}]", workers, false},
		{"tolerations: [{key: " + controlPlaneRole + ", effect: NoSchedule}]", all, false},
		{anyNode + "nodeSelector: {a: b}", "a=b", false},
		{anyNode + "affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{}]}}", all, false},
		{terms(ssd), "disk in (2,ssd)", false},
		{terms(ssd + ", " + ssd), all, true},
		{terms("{}"), all, true},
		{terms("{matchExpressions: [{key: cores, operator: Gt, values: [2]}]}"), all, true},
		{terms("{matchExpressions: [{key: a, operator: Exists}], matchFields: [{key: metadata.name}]}"), all, true},
		{anyNode + "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{}]}}", all, true},
		{anyNode + "nodeName: a", all, true},
	} {
		t.Run(c.pod, func(t *testing.T) {
			g, spec := NewWithT(t), mustImport(t, withPod(c.pod, "")).Schedule.Spec
			g.Expect(metav1.FormatLabelSelector(spec.Template.Nodes)).To(Equal(c.nodes))
			g.Expect(spec.Suspend).To(Equal(c.suspended))
		})
	}
}

func TestNodesWhoseTaintsKeepKuredOffAreLeftOut(t *testing.T) {
	in := mustFind(t, withPod("tolerations: [{key: "+controlPlaneRole+"}, {key: team, value: a}]", ""))
	const leftOut, all = "kubernetes.io/hostname notin (host)", "<none>"
	for taint, want := range map[corev1.Taint]string{
		{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}:                         leftOut,
		{Key: "team", Value: "b", Effect: corev1.TaintEffectNoExecute}:             leftOut,
		{Key: "team", Value: "a", Effect: corev1.TaintEffectNoExecute}:             all,
		{Key: "gpu", Effect: corev1.TaintEffectPreferNoSchedule}:                   all,
		{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}: all,
	} {
		t.Run(taint.ToString(), func(t *testing.T) {
			g, node := NewWithT(t), corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{taint}}}
			g.Expect(in.Import([]corev1.Node{node})).To(HaveField("Schedule.Spec.Suspend", want == leftOut), "with no label to go by")
			node.Labels = map[string]string{corev1.LabelHostname: "host"}
			g.Expect(in.Import([]corev1.Node{node})).To(HaveField("Schedule.Spec.Template.Nodes", WithTransform(metav1.FormatLabelSelector, Equal(want))))
		})
	}
}

func TestTheSentinelCommandAnswersAsItDidForKured(t *testing.T) {
	for command, exitCode := range map[string]int{
		"ls /":                            0,
		"ls /no/such/file":                1,
		"no-such-program":                 1,
		`sh -c "exit 102"`:                1,
		`sh -c "! false"`:                 0,
		`test "a b" = "a b" # comment`:    0,
		"false || true":                   1,
		`sh -c "test $(pwd) = \"$PWD\""`:  0,
		`test $(OUTER)$$ = "in-and-out$"`: 0,
	} {
		t.Run(command, func(t *testing.T) {
			fields := "env: [{name: INNER, value: in}, {name: OUTER, value: '$(INNER)-and-out'}], args: ['--reboot-sentinel-command=" + command + "']"
			words := mustImport(t, withContainer(fields)).Schedule.Spec.Template.Sentinel.Command
			NewWithT(t).Expect(words).NotTo(BeEmpty())
			probe := exec.CommandContext(t.Context(), words[0], words[1:]...)
			output, err := probe.CombinedOutput()
			NewWithT(t).Expect(probe.ProcessState.ExitCode()).To(Equal(exitCode), "%v: %s", err, output)
		})
	}
}

func TestTheSentinelPathIsTheHosts(t *testing.T) {
	const volumes = "volumes: [{name: root, hostPath: {path: /}}, {name: run, hostPath: {path: /srv}}, {name: shared, emptyDir: {}}]"
	const file, unknown = "args: [--reboot-sentinel=/h/run/f], ", ""
	for fields, want := range map[string]string{
		file: "/h/run/f",
		file + "volumeMounts: [{name: root, mountPath: /h}, {name: run, mountPath: /h/run/}]":     "/srv/f",
		file + "volumeMounts: [{name: run, mountPath: /h/run}, {name: root, mountPath: /h}]":      "/srv/f",
		file + "volumeMounts: [{name: run, mountPath: /h/r}]":                                     "/h/run/f",
		file + "volumeMounts: [{name: run, mountPath: /h, subPath: s}]":                           "/srv/s/run/f",
		file + "volumeMounts: [{name: run, mountPath: /h, subPathExpr: s}]":                       unknown,
		file + "volumeMounts: [{name: root, mountPath: /h}, {name: shared, mountPath: /h/run}]":   unknown,
		"volumeMounts: [{name: run, mountPath: /run}]":                                            "/srv/reboot-required",
		"args: [--reboot-sentinel=f], workingDir: /h, volumeMounts: [{name: run, mountPath: /h}]": "/srv/f",
		"args: [--reboot-sentinel=]":                                                              unknown,
		"env: [{name: KURED_REBOOT_SENTINEL, valueFrom: {}}]":                                     unknown,
		"envFrom: [{}], args: ['--reboot-sentinel-command=$(CHECK)']":                             unknown,
	} {
		t.Run(fields, func(t *testing.T) {
			g, spec := NewWithT(t), mustImport(t, withPod(volumes, fields)).Schedule.Spec
			g.Expect(spec.Template.Sentinel.Path).To(Equal(want))
			g.Expect(spec.Suspend).To(Equal(want == unknown))
		})
	}
}

func TestPrometheusIsAddressedFromAnotherPod(t *testing.T) {
	for _, c := range []struct{ pod, container, url, want, note string }{
		{"", "", "http://prom:9090/prom", "http://prom.ops.svc:9090/prom", "written in full"},
		{"hostNetwork: true, dnsPolicy: ClusterFirstWithHostNet", "", "http://prom", "http://prom.ops.svc", "written in full"},
		{"hostNetwork: true", "", "http://prom", "http://prom", "outside the cluster's DNS"},
		{"hostAliases: [{hostnames: [prom]}]", "", "http://prom", "http://prom", "hostAliases"},
		{"", "", "http://localhost:9090", "http://localhost:9090", "kured's own pod"},
		{"", "", "http://[::1]:9090", "http://[::1]:9090", "kured's own pod"},
		{"", "env: [{name: http_proxy}]", "http://[fd00::1]", "http://[fd00::1]", "HTTP_PROXY"},
		{"", "env: [{name: SSL_CERT_FILE}]", "https://p.mon", "https://p.mon", "certificates"},
		{"", "volumeMounts: [{mountPath: /etc/ssl/certs}]", "https://p.mon", "https://p.mon", "certificates"},
		{"", "", "http://p.mon", "http://p.mon", "also needs /api/v1/rules"},
		{"", "", "http://p.mon", "http://p.mon", "nodegate check --policy FILE"},
		{"initContainers: [{}]", "", "http://p.mon", "http://p.mon", "other containers"},
	} {
		t.Run(c.pod+c.container+c.url, func(t *testing.T) {
			g, result := NewWithT(t), mustImport(t, withPod(c.pod, "args: ['--prometheus-url="+c.url+"'], "+c.container))
			g.Expect(result.Policy.Gates[1].Condition).To(HaveField("Prometheus.URL", c.want))
			g.Expect(result.Notes).To(ContainElement(ContainSubstring(c.note)))
		})
	}
}

func TestTheWindowIsInKuredsZone(t *testing.T) {
	const volumes = "volumes: [{name: oslo, hostPath: {path: /usr/share/zoneinfo/Europe/Oslo}}]"
	const local = "args: ['--reboot-days=sa,,', --time-zone=Local], "
	for fields, want := range map[string]string{
		local: "UTC",
		local + "env: [{name: TZ, value: ':Asia/Tokyo'}]":                 "Asia/Tokyo",
		local + "volumeMounts: [{name: oslo, mountPath: /etc/localtime}]": "Europe/Oslo",
		"args: [--start-time=2], env: [{name: TZ, value: Asia/Tokyo}]":    "UTC",
		"args: [--start-time=2, --time-zone=]":                            "UTC",
	} {
		t.Run(fields, func(t *testing.T) {
			NewWithT(t).Expect(mustImport(t, withPod(volumes, fields)).Policy.Gates[1].Condition).To(HaveValue(ConsistOf(HaveField("TimeZone.String()", want))))
		})
	}
}

func TestTheFormerServiceAccountFieldCounts(t *testing.T) {
	users := mustImport(t, withPod("serviceAccount: old", "")).Policy.Rules[0].Match.Users
	NewWithT(t).Expect(users).To(ConsistOf("system:serviceaccount:ops:old"))
}

func TestWhatAPodDoesNotTellIsAnError(t *testing.T) {
	const local = "args: [--start-time=2, --time-zone=Local], "
	for manifest, want := range map[string]string{
		withPod("", local+"env: [{name: TZ, valueFrom: {}}]"):            "--time-zone: the local zone is a TZ that a ConfigMap",
		withPod("", local+"envFrom: [{}]"):                               "--time-zone: the local zone is a TZ that a ConfigMap",
		withPod("", local+"volumeMounts: [{mountPath: /etc/localtime}]"): "--time-zone: the local zone is that of a mounted",
		withPod("", "args: [--reboot-days=]"):                            "--reboot-days: names no day",
		withPod("", "args: ['--reboot-sentinel-command= ']"):             "--reboot-sentinel-command: names no program",
		withPod("nodeSelector: {a: b c}", ""):                            "the pod's nodeSelector or affinity",
	} {
		NewWithT(t).Expect(importManifest(manifest)).Error().To(MatchError(ContainSubstring(want)))
	}
}
