package webhook

import (
	"context"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nodegate/nodegate/gates"
)

const versionLabel = "app.kubernetes.io/version"

// validatePolicy refuses an edit that would leave the policy unusable.
func validatePolicy(_ context.Context, call admission.Request) admission.Response {
	configMap, err := decode[corev1.ConfigMap](call.Object)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	_, problem := gates.ParseConfigMap(configMap)
	if problem == nil {
		return admission.Allowed("")
	}
	if old, err := decode[corev1.ConfigMap](call.OldObject); err == nil && changesVersion(old, configMap) {
		// An upgrade writes the policy before the pods that understand it have started.
		return admission.Allowed("").WithWarnings(oneLine("the running nodegate cannot read this policy and keeps the last good one: " + problem.Error()))
	}
	return admission.Denied(problem.Error())
}

// changesVersion is false for a write that drops the label, as kubectl replace does.
func changesVersion(old, current *corev1.ConfigMap) bool {
	version := current.Labels[versionLabel]
	return version != "" && version != old.Labels[versionLabel]
}
