package scale_test

import (
	"crypto/tls"
	"encoding/json"
	"net/http"
	"net/http/httptest"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodegate/nodegate/test/cluster"
)

// baseline starts a webhook that answers at once. It has nodegate's certificate,
// so the chart's own Service and webhook configuration can lead to it.
func (r rig) baseline(allowed bool) *cluster.Replica {
	secret := r.certificate()
	certificate, err := tls.X509KeyPair(secret[corev1.TLSCertKey], secret[corev1.TLSPrivateKeyKey])
	r.check(err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var asked struct{ Request struct{ UID types.UID } }
		if err := json.NewDecoder(request.Body).Decode(&asked); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		answer := review()
		answer.Response = &admissionv1.AdmissionResponse{UID: asked.Request.UID, Allowed: allowed, Result: &metav1.Status{Code: http.StatusForbidden}}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answer) // The API server reports an answer that was cut off.
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	r.Cleanup(server.Close)
	return &cluster.Replica{WebhookAddress: server.Listener.Addr().String()}
}

func (r rig) certificate() map[string][]byte {
	secret, err := r.cluster.Clientset.CoreV1().Secrets(r.release.Namespace).Get(r.Context(), r.release.Name+"-tls", metav1.GetOptions{})
	r.check(err)
	return secret.Data
}

func review() admissionv1.AdmissionReview {
	return admissionv1.AdmissionReview{TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"}}
}
