package certs

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// maxBundle bounds a caBundle however often the Secret is emptied.
const maxBundle = 8

// trust is what one replica wants of a caBundle.
type trust struct {
	needed []*x509.Certificate
	// keepOthers leaves the CAs that another replica may still be serving under.
	keepOthers bool
}

// amend returns the bundle to write, or nil if current will do. Order does not
// matter, so that replicas never undo each other's writes.
func (t trust) amend(current []byte) []byte {
	have, _ := cert.ParseCertsPEM(current) // An unreadable bundle trusts nobody.
	others := slices.DeleteFunc(slices.Clone(have), func(ca *x509.Certificate) bool {
		return slices.ContainsFunc(t.needed, ca.Equal)
	})
	lacking := slices.ContainsFunc(t.needed, func(ca *x509.Certificate) bool {
		return !slices.ContainsFunc(have, ca.Equal)
	})
	switch {
	case lacking && t.keepOthers:
		all := slices.Concat(t.needed, others)
		return encode(all[:min(len(all), maxBundle)]...)
	case lacking, len(others) > 0 && !t.keepOthers:
		return encode(t.needed...)
	}
	return nil
}

// bundlePatch is a strategic merge patch of the part of a configuration that we own.
type bundlePatch struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Webhooks []bundle          `json:"webhooks"`
}

type bundle struct {
	Name         string                          `json:"name"`
	ClientConfig admissionv1.WebhookClientConfig `json:"clientConfig"`
}

func (b *bundlePatch) add(t trust, webhook string, config admissionv1.WebhookClientConfig) {
	if amended := t.amend(config.CABundle); amended != nil {
		b.Webhooks = append(b.Webhooks, bundle{webhook, admissionv1.WebhookClientConfig{CABundle: amended}})
	}
}

// publish brings the caBundles of both configurations in line with t.
func publish(ctx context.Context, clientset kubernetes.Interface, name string, t trust) error {
	api := clientset.AdmissionregistrationV1()
	return errors.Join(
		patchBundles(ctx, api.ValidatingWebhookConfigurations(), name, func(c *admissionv1.ValidatingWebhookConfiguration, b *bundlePatch) {
			for i := range c.Webhooks {
				b.add(t, c.Webhooks[i].Name, c.Webhooks[i].ClientConfig)
			}
		}),
		patchBundles(ctx, api.MutatingWebhookConfigurations(), name, func(c *admissionv1.MutatingWebhookConfiguration, b *bundlePatch) {
			for i := range c.Webhooks {
				b.add(t, c.Webhooks[i].Name, c.Webhooks[i].ClientConfig)
			}
		}),
	)
}

type configurations[T metav1.Object] interface {
	Get(ctx context.Context, name string, opts metav1.GetOptions) (T, error)
	Patch(ctx context.Context, name string, pt types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (T, error)
}

func patchBundles[T metav1.Object](ctx context.Context, api configurations[T], name string, collect func(T, *bundlePatch)) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		config, err := api.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		patch := bundlePatch{Metadata: metav1.ObjectMeta{ResourceVersion: config.GetResourceVersion()}}
		collect(config, &patch)
		if len(patch.Webhooks) == 0 {
			return nil
		}
		data, err := json.Marshal(patch)
		if err != nil {
			return err
		}
		_, err = api.Patch(ctx, name, types.StrategicMergePatchType, data, metav1.PatchOptions{FieldManager: fieldManager})
		return err
	})
	// Deleting a configuration is the operator's last resort, and no fault of ours.
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("setting caBundle: %w", err)
	}
	return nil
}
