package schedule_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
)

// slackMock is an incoming webhook.
type slackMock struct {
	url   string
	mu    sync.Mutex
	texts []string
}

func newSlackMock() *slackMock {
	mock := &slackMock{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var payload struct {
			Text string `json:"text"`
		}
		if json.NewDecoder(request.Body).Decode(&payload) != nil {
			http.Error(w, "invalid_payload", http.StatusBadRequest)
			return
		}
		mock.mu.Lock()
		defer mock.mu.Unlock()
		mock.texts = append(mock.texts, payload.Text)
	}))
	DeferCleanup(server.Close)
	mock.url = server.URL + "/services/s3cret"
	return mock
}

func (s *slackMock) messages() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.texts)
}

// setReceivers writes the Secret and waits until the controller has loaded it.
func setReceivers(ctx context.Context, lines ...string) {
	GinkgoHelper()
	loads := func() int { return strings.Count(release.Logs(), "Loaded the notification Secret") }
	before := loads()
	secret := corev1apply.Secret(secretName, namespace).WithData(map[string][]byte{"urls": []byte(strings.Join(lines, "\r\n"))})
	Expect(c.Clientset.CoreV1().Secrets(namespace).Apply(ctx, secret, metav1.ApplyOptions{FieldManager: "test"})).Error().NotTo(HaveOccurred())
	Eventually(loads).Should(BeNumerically(">", before))
}

// repositoryMock behaves like the project's: one index a minor behind a redirect, and 403 for the rest.
type repositoryMock struct {
	url      string
	mu       sync.Mutex
	versions []string
}

func newRepositoryMock(versions ...string) *repositoryMock {
	mock := &repositoryMock{versions: versions}
	mux := http.NewServeMux()
	mux.HandleFunc("/core:/stable:/{minor}/deb/{file}", func(w http.ResponseWriter, request *http.Request) {
		http.Redirect(w, request, "/cdn/"+request.PathValue("minor")+"/"+request.PathValue("file"), http.StatusFound)
	})
	mux.HandleFunc("/cdn/{minor}/{file}", mock.serveIndex)
	server := httptest.NewServer(mux)
	DeferCleanup(server.Close)
	mock.url = server.URL + "/core:/stable:/{minor}/deb/"
	return mock
}

func (r *repositoryMock) publish(versions ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.versions = append(r.versions, versions...)
}

func (r *repositoryMock) serveIndex(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var index strings.Builder
	for _, version := range r.versions {
		if strings.HasPrefix(version, request.PathValue("minor")+".") {
			for _, name := range []string{"kubeadm", "kubelet"} {
				fmt.Fprintf(&index, "Package: %s\nVersion: %s-1.1\nArchitecture: amd64\n\n", name, version[1:])
			}
		}
	}
	if index.Len() == 0 || request.PathValue("file") != "Packages" {
		http.Error(w, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
		return
	}
	fmt.Fprint(w, index.String())
}
