package drain_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"

	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/test/cluster"
)

var (
	surge       = drain.Options{OnBlocked: []drain.Action{drain.Surge}}
	deleteOnly  = drain.Options{OnBlocked: []drain.Action{drain.Delete}}
	wholeLadder = drain.Options{OnBlocked: []drain.Action{drain.Surge, drain.Delete}}
)

// running is a drain.Run in the background.
type running struct {
	latest atomic.Pointer[drain.Result]
	cancel context.CancelFunc
	ended  chan struct{}
	result drain.Result
	err    error
}

func (s *scene) drain(ctx context.Context, opts drain.Options) *running {
	return startDrain(ctx, c.Clientset, s.node, opts)
}

func startDrain(ctx context.Context, client kubernetes.Interface, node string, opts drain.Options) *running {
	r := &running{ended: make(chan struct{})}
	r.latest.Store(&drain.Result{})
	opts.Progress = func(result drain.Result) { r.latest.Store(&result) }
	ctx, r.cancel = context.WithCancel(ctx)
	go func() {
		defer close(r.ended)
		r.result, r.err = drain.Run(ctx, client, node, opts)
	}()
	DeferCleanup(func() { r.cancel(); <-r.ended })
	return r
}

func (r *running) pods() []drain.Verdict { return r.latest.Load().Pods }

func (r *running) wait() error {
	GinkgoHelper()
	Eventually(r.ended).Should(BeClosed(), func() string { return r.latest.Load().Summary() })
	return r.err
}

func (r *running) succeeds() drain.Result {
	GinkgoHelper()
	Expect(r.wait()).To(Succeed())
	Expect(r.result.Done).To(BeTrue())
	return r.result
}

// holds waits for a verdict, and checks that the drain gets no further.
func (r *running) holds(verdict types.GomegaMatcher) {
	GinkgoHelper()
	Eventually(r.pods).Should(ContainElement(verdict))
	Consistently(r.ended).ShouldNot(BeClosed())
	Eventually(r.pods).Should(ContainElement(verdict))
}

func (r *running) interrupt() {
	GinkgoHelper()
	r.cancel()
	Expect(r.wait()).To(MatchError(context.Canceled))
}

func verdict(state drain.State, reason drain.Reason, says ...string) types.GomegaMatcher {
	matchers := []types.GomegaMatcher{HaveField("State", state), HaveField("Reason", reason)}
	for _, text := range says {
		matchers = append(matchers, HaveField("String()", ContainSubstring(text)))
	}
	return And(matchers...)
}

// through is a client whose requests pass through intercept on their way to the API server.
func through(intercept cluster.Interceptor) kubernetes.Interface {
	config := cluster.Intercept(c.Config, func(request *http.Request, send cluster.Send) (*http.Response, error) {
		defer GinkgoRecover()
		return intercept(request, send)
	})
	config.ContentType = "application/json"
	return kubernetes.NewForConfigOrDie(config)
}

// delayWatches holds back the events of each watch whose address has one of the words.
func delayWatches(words ...string) cluster.Interceptor {
	return func(request *http.Request, send cluster.Send) (*http.Response, error) {
		response, err := send(request)
		named := slices.ContainsFunc(words, func(word string) bool { return strings.Contains(request.URL.String(), word) })
		if err == nil && named && request.URL.Query().Has("watch") {
			response.Body = delayedBody{response.Body}
		}
		return response, err
	}
}

type delayedBody struct{ io.ReadCloser }

func (b delayedBody) Read(buffer []byte) (int, error) {
	defer time.Sleep(100 * time.Millisecond)
	return b.ReadCloser.Read(buffer)
}

func isEviction(request *http.Request) bool { return strings.HasSuffix(request.URL.Path, "/eviction") }

// reply answers in the API server's stead, and asks for a retry if the error does.
func reply(err *apierrors.StatusError) (*http.Response, error) {
	status := err.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	header := http.Header{"Content-Type": {"application/json"}}
	if apierrors.IsTooManyRequests(err) {
		header.Set("Retry-After", "1")
	}
	return &http.Response{StatusCode: int(status.Code), Header: header, Body: io.NopCloser(bytes.NewReader(must(json.Marshal(status))))}, nil
}
