package cluster

import (
	"context"
	"net/http"
	"os"
	"syscall"

	"github.com/nodegate/nodegate/hack/programs"
)

// VictoriaMetrics is a real VictoriaMetrics, with a vmalert that evaluates rules twice a second.
type VictoriaMetrics struct {
	URL string

	storage, vmalert *server
	vmalertURL       string
}

// VictoriaMetricsOptions says how the two are joined.
type VictoriaMetricsOptions struct {
	// Rules is the text of a rule file.
	Rules string
	// Proxy has VictoriaMetrics pass questions about rules on to vmalert.
	Proxy bool
	// RemoteWrite has vmalert store the series ALERTS.
	RemoteWrite bool
}

// StartVictoriaMetrics starts both, with no cluster. They run until Close.
func StartVictoriaMetrics(ctx context.Context, options VictoriaMetricsOptions) (*VictoriaMetrics, error) {
	if err := programs.Fetch(ctx, os.Stderr, programs.VictoriaMetrics); err != nil {
		return nil, err
	}
	box, err := newSandbox()
	if err != nil {
		return nil, err
	}
	address, vmalertAddress := FreeAddress(), FreeAddress()
	v := &VictoriaMetrics{URL: "http://" + address, vmalertURL: "http://" + vmalertAddress}
	storageFlags := []string{"-httpListenAddr=" + address, "-storageDataPath=data", "-search.latencyOffset=1s"}
	if options.Proxy {
		storageFlags = append(storageFlags, "-vmalert.proxyURL="+v.vmalertURL)
	}
	vmalertFlags := []string{"-httpListenAddr=" + vmalertAddress, "-rule=rules.yaml", "-evaluationInterval=500ms", "-datasource.url=" + v.URL, "-notifier.url=" + v.URL}
	if options.RemoteWrite {
		vmalertFlags = append(vmalertFlags, "-remoteWrite.url="+v.URL, "-remoteWrite.flushInterval=500ms")
	}
	v.storage = box.server("victoria-metrics", programs.VictoriaMetrics.Path("victoria-metrics"), storageFlags...)
	v.vmalert = box.server("vmalert", programs.VictoriaMetrics.Path("vmalert"), vmalertFlags...)
	if err := v.start(ctx, options.Rules); err != nil {
		v.Close()
		return nil, err
	}
	return v, nil
}

func (v *VictoriaMetrics) start(ctx context.Context, rules string) error {
	if err := v.storage.start(); err != nil {
		return err
	}
	if err := v.storage.await(ctx, answers(http.MethodGet, v.URL+"/health")); err != nil {
		return err
	}
	return v.StartVmalert(ctx, rules)
}

// StopVmalert takes the evaluator down, which forgets its alerts.
func (v *VictoriaMetrics) StopVmalert() { v.vmalert.stop(syscall.SIGTERM) }

// StartVmalert brings it back with the text of a rule file, and waits until it answers.
func (v *VictoriaMetrics) StartVmalert(ctx context.Context, rules string) error {
	if err := os.WriteFile(v.vmalert.sandbox.path("rules.yaml"), []byte(rules), 0o600); err != nil {
		return err
	}
	if err := v.vmalert.start(); err != nil {
		return err
	}
	return v.vmalert.await(ctx, answers(http.MethodGet, v.vmalertURL+"/health"))
}

// Close ends both for good.
func (v *VictoriaMetrics) Close() { v.storage.sandbox.close() }
