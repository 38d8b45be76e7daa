package notify

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	. "github.com/onsi/gomega"
)

// TestMain lets no test reach a real service: every HTTP client here and in shoutrrr uses the default transport.
func TestMain(m *testing.M) {
	http.DefaultTransport = &http.Transport{DialContext: dialLoopback}
	SetDefaultEventuallyTimeout(30 * time.Second)
	os.Exit(m.Run())
}

func dialLoopback(ctx context.Context, network, address string) (net.Conn, error) {
	if host, _, _ := net.SplitHostPort(address); !net.ParseIP(host).IsLoopback() {
		return nil, fmt.Errorf("tests may not dial %s", address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

type lines struct {
	mu   sync.Mutex
	kept []string
}

func (l *lines) add(line string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.kept = append(l.kept, line)
	return len(l.kept)
}

func (l *lines) all() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.kept)
}

// newMock records each body, then lets reply answer the nth request.
func newMock(t *testing.T, reply func(n int, w http.ResponseWriter, r *http.Request)) (string, *lines) {
	t.Helper()
	bodies := &lines{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if n := bodies.add(string(body)); reply != nil {
			reply(n, w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, bodies
}

var quickPacing = pacing{timeout: time.Minute, waits: []time.Duration{time.Millisecond, time.Millisecond}}

func newLoggedNotifier(p pacing) (*Notifier, *lines) {
	log := &lines{}
	return newNotifier(funcr.New(func(_, args string) { log.add(args) }, funcr.Options{}), p), log
}

func useURLs(t *testing.T, n *Notifier, urls ...string) {
	t.Helper()
	targets, problems := parseTargets(map[string][]byte{"urls": []byte(strings.Join(urls, "\n"))})
	NewWithT(t).Expect(problems).To(BeEmpty())
	n.use(t.Context(), targets)
}
