package kured

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// withRelease is a HelmRelease of kured's chart whose spec has these further fields.
func withRelease(fields string) string {
	return "{kind: HelmRelease, metadata: {name: boot, namespace: flux}, spec: {chart: {spec: {chart: kured}}, " + fields + "}}"
}

func TestValuesBecomeTheChartsArguments(t *testing.T) {
	const sentinel = "--reboot-sentinel=/sentinel/reboot-required"
	for values, want := range map[string]string{
		"configuration:": sentinel,
		"USER-SUPPLIED VALUES:\nconfiguration: {period: 2h}":                                                  "--period=2h " + sentinel,
		`{"configuration": {"concurrency": 2, "lockTtl": 0, "endTime": "0"}}`:                                 "--concurrency=2 --end-time=0 " + sentinel,
		"configuration: {alertFiringOnly: yes, forceReboot: no, endTime: 0, period: '', timeZone: null}":      "--alert-firing-only=true " + sentinel,
		"configuration: {forceReboot: 'false'}":                                                               "--force-reboot " + sentinel,
		"configuration: {rebootDays: [0, sa]}":                                                                "--reboot-days=0 --reboot-days=sa " + sentinel,
		"configuration: {rebootSentinelCommand: check}":                                                       sentinel,
		"configuration: {rebootSentinelCommand: check, useRebootSentinelHostPath: false, rebootSentinel: /f}": "--reboot-sentinel=/f --reboot-sentinel-command=check",
		"extraArgs: {period: 2h, force-reboot: false}":                                                        sentinel + " --force-reboot --period=2h",
	} {
		t.Run(values, func(t *testing.T) {
			NewWithT(t).Expect(mustFind(t, values).container.Args).To(Equal(strings.Fields(want)))
		})
	}
}

func TestValuesLieOverTheChartsNodeSelector(t *testing.T) {
	for values, want := range map[string]string{
		"tolerations: []":                              "kubernetes.io/os=linux",
		"nodeSelector: {a: b}":                         "a=b,kubernetes.io/os=linux",
		"nodeSelector: {a: b, kubernetes.io/os: null}": "a=b",
		"nodeSelector: null":                           "<none>",
	} {
		NewWithT(t).Expect(metav1.FormatLabelSelector(mustImport(t, values).Schedule.Spec.Template.Nodes)).To(Equal(want), values)
	}
}

func TestTheServiceAccountIsNamedAsTheChartNamesIt(t *testing.T) {
	for input, want := range map[string]string{
		"configuration: {}":                 "*:*kured*",
		withRelease(""):                     "flux:boot-kured",
		withRelease("targetNamespace: ops"): "ops:ops-boot-kured",
		withRelease("targetNamespace: ops, releaseName: kured-a"):                                          "ops:kured-a",
		withRelease("releaseName: " + strings.Repeat("a", 54)):                                             "flux:*kured*",
		withRelease("releaseName: '${NAME}'"):                                                              "flux:*kured*",
		withRelease("values: {nameOverride: x}"):                                                           "flux:boot-x",
		withRelease("values: {serviceAccount: {name: mine}}"):                                              "flux:mine",
		withRelease("values: {serviceAccount: {create: false}}"):                                           "flux:default",
		"{kind: List, items: [{kind: HelmRelease, metadata: {name: a}, spec: {chartRef: {name: kured}}}]}": "*:a-kured",
	} {
		NewWithT(t).Expect(mustImport(t, input).Policy.Rules[0].Match.Users).To(ConsistOf("system:serviceaccount:"+want), input)
	}
}

func TestValuesThatAreNotCarriedOverAreNamed(t *testing.T) {
	for values, note := range map[string]string{
		"configuration: {period: 1h, timezone: UTC}":    "configuration.timezone is not carried over",
		"configuration: {rebootSentinelCommand: check}": "the chart ignores it",
		"{configuration: {}, initContainers: [{}]}":     "other containers",
		"configuration: {forceReboot: true}":            "the flag gets past no gate",
		"configuration: {}":                             "named after the Helm release",
		"configuration: {prometheusUrl: 'http://prom'}": "import again with -n",
	} {
		NewWithT(t).Expect(mustImport(t, values).Notes).To(ContainElement(ContainSubstring(note)), values)
	}
}

func TestAPlaceholderIsAValueThatCannotBeRead(t *testing.T) {
	const unread = " is not carried over: its value is set outside"
	for values, note := range map[string]string{
		"configuration: {prometheusUrl: 'http://p', alertFilterRegexp: '${IGNORED}'}":                                                    "--alert-filter-regexp" + unread,
		"configuration: {prometheusUrl: 'http://p.${DOMAIN}'}":                                                                           "--prometheus-url" + unread,
		"configuration: {forceReboot: '${FORCE}'}":                                                                                       "--force-reboot" + unread,
		"extraArgs: {period: '${PERIOD:=2h}'}":                                                                                           "--period" + unread,
		"extraEnvVars: [{name: A, value: '${END}'}, {name: KURED_END_TIME, value: $(A)}]":                                                "--end-time" + unread,
		"configuration: {rebootSentinel: '${DIR}/f'}":                                                                                    "the schedule is suspended",
		"configuration: {useRebootSentinelHostPath: '${MOUNT}'}":                                                                         "the schedule is suspended",
		"extraArgs: {reboot-sentinel-command: 'test -f ${FILE}'}":                                                                        "the schedule is suspended",
		"extraArgs: {reboot-sentinel: /h/f}, volumeMounts: [{name: h, mountPath: /h}], volumes: [{name: h, hostPath: {path: '${DIR}'}}]": "the schedule is suspended",
	} {
		t.Run(values, func(t *testing.T) {
			for _, input := range []string{"{" + values + "}", withRelease("values: {" + values + "}")} {
				g, result := NewWithT(t), mustImport(t, input)
				g.Expect(result.Notes).To(ContainElement(HavePrefix(note)))
				g.Expect(asYAML(t, result)).NotTo(ContainSubstring("${"))
			}
		})
	}
}

func TestAShellsVariableIsNoPlaceholder(t *testing.T) {
	for _, input := range []string{
		"extraArgs: {reboot-sentinel-command: 'check $${FILE}'}",
		withContainer("args: ['--reboot-sentinel-command=check ${FILE}']"),
	} {
		NewWithT(t).Expect(mustImport(t, input).Schedule.Spec.Template.Sentinel.Command).To(ContainElement("${FILE}"), input)
	}
}

func TestInputThatIsNotEnoughSaysWhatToDo(t *testing.T) {
	const advice = "pipe in the output of helm get manifest"
	for input, want := range map[string]string{
		withRelease("valuesFrom: [{}], targetNamespace: ops"):                          "helm get manifest ops-boot -n flux",
		withRelease("targetNamespace: '${NS}'"):                                        `"${NS}" is not a namespace's name`,
		"```yaml\nconfiguration: {}\n```":                                              "remove the Markdown fence",
		"configuration:\n\tperiod: 1h":                                                 "indent with spaces",
		"a:\u00a0b\nconfiguration: {}":                                                 "non-breaking space",
		withRelease("values: {serviceAccount: {name: '${SA}'}}"):                       `"${SA}" is not a service account's name`,
		withRelease("postRenderers: [{}]"):                                             "has postRenderers",
		"{kind: HelmRelease, spec: {chart: {spec: {chart: kured, valuesFiles: [a]}}}}": "has valuesFiles",
		"{kind: HelmRelease, spec: {chart: {spec: {chart: velero}}}}":                  advice,
		"configuration: {backupStorageLocation: []}":                                   advice,
		"{kured: {configuration: {period: 2h}}, tolerations: []}":                      advice,
		"tolerations: []\n---\nextraArgs: {}":                                          "several documents hold chart values",
		"configuration: {period: {a: b}}":                                              "line 1: write a single value",
		"configuration: {period: [1h, 2h]}":                                            "configuration.period takes one value",
		"configuration: {}\nconfiguration: {}":                                         `"configuration" already defined`,
	} {
		NewWithT(t).Expect(importManifest(input)).Error().To(MatchError(ContainSubstring(want)), input)
	}
}

func TestTheNamespaceChoosesAmongAManifestsInstallations(t *testing.T) {
	found, err := InManifest([]byte(withPod("", "")+"\n---\n"+withRelease("valuesFrom: [{}]")), "ops")
	NewWithT(t).Expect(found, err).To(HaveLen(1))
	NewWithT(t).Expect(found[0].String()).To(Equal("ops/kured"))
}
