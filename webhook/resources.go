package webhook

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nodegate/nodegate/api/v1alpha1"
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
		response := admission.Allowed("")
		for _, warning := range gates.Warnings([]byte(configMap.Data[gates.PolicyKey])) {
			response = response.WithWarnings("nodegate: " + warning.String())
		}
		return response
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

// stampAuthor records who created a run, which may work on the nodes that they have cordoned.
func stampAuthor(_ context.Context, call admission.Request) admission.Response {
	return mutate(call, func(run *metav1.PartialObjectMetadata) error {
		metav1.SetMetaDataAnnotation(&run.ObjectMeta, v1alpha1.AuthorAnnotation, call.UserInfo.Username)
		return nil
	})
}

// stampRequest records who created a NodeRequest, over whatever it claims. A replace that leaves the author out keeps the old one.
func (h handlers) stampRequest(_ context.Context, call admission.Request) admission.Response {
	return mutate(call, func(request *v1alpha1.NodeRequest) error {
		if call.Operation == admissionv1.Update {
			old, err := decode[v1alpha1.NodeRequest](call.OldObject)
			if err == nil {
				request.Spec.Author = old.Spec.Author
			}
			return err
		}
		if h.Configuration == nil {
			return errors.New("this webhook serves no requests")
		}
		configuration, known := h.Configuration()
		if !known {
			return errors.New("nodegate is still starting; try again")
		}
		if _, found := h.Nodes.Node(request.Spec.Node); !found && request.Spec.Node != "" && h.Admitter.Ready() == nil {
			return fmt.Errorf("there is no node %.253q", request.Spec.Node)
		}
		user := call.UserInfo
		author := v1alpha1.Author{User: user.Username, UID: user.UID, Groups: user.Groups, Time: metav1.NowMicro(), SeenBy: configuration.UID, Extra: map[string][]string{}}
		for key, values := range user.Extra {
			author.Extra[key] = values
		}
		request.Spec.Author = author
		return nil
	})
}

// override records who wrote a GateOverride's spec, over whatever it claims. An
// unknown name is only warned of, since its gate or node may be about to come.
func (h handlers) override(_ context.Context, call admission.Request) admission.Response {
	var unknown string
	response := mutate(call, func(override *v1alpha1.GateOverride) error {
		override.Spec.Author = call.UserInfo.Username
		if h.Admitter.Ready() == nil {
			policy, _ := h.Admitter.View(nil)
			named := gates.Override{Gates: override.Spec.Gates, Nodes: override.Spec.Nodes}
			if override.Spec.State == v1alpha1.OverrideClosed {
				named.State = gates.Closed
			}
			unknown = named.UnknownNames(policy, func(name string) bool {
				_, found := h.Nodes.Node(name)
				return found
			})
		}
		return nil
	})
	if unknown != "" {
		return response.WithWarnings("nodegate: " + unknown)
	}
	return response
}
