package cluster

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"syscall"

	"github.com/nodegate/nodegate/hack/programs"
)

// Alertmanager is a real Alertmanager that notifies nobody; see [Prometheus.SendTo].
type Alertmanager struct {
	URL string

	server *server
}

// StartAlertmanager starts an Alertmanager that needs no cluster. It runs until Close. An empty configuration routes to nobody.
func StartAlertmanager(ctx context.Context, configuration string) (*Alertmanager, error) {
	if err := programs.Fetch(ctx, os.Stderr, programs.Alertmanager); err != nil {
		return nil, err
	}
	box, err := newSandbox()
	if err != nil {
		return nil, err
	}
	address := FreeAddress()
	a := &Alertmanager{URL: "http://" + address, server: box.server("alertmanager", programs.Alertmanager.Path("alertmanager"),
		"--config.file=alertmanager.yaml", "--storage.path=data", "--web.listen-address="+address, "--cluster.listen-address=")}
	err = os.WriteFile(box.path("alertmanager.yaml"), []byte(cmp.Or(configuration, "{route: {receiver: nobody}, receivers: [{name: nobody}]}")), 0o600)
	if err == nil {
		err = a.Start(ctx)
	}
	if err != nil {
		a.Close()
		return nil, err
	}
	return a, nil
}

// Close ends it for good. It does nothing on nil.
func (a *Alertmanager) Close() {
	if a != nil {
		a.server.sandbox.close()
	}
}

// Stop takes it down, keeping its silences and address.
func (a *Alertmanager) Stop() { a.server.stop(syscall.SIGTERM) }

// Start brings it back after Stop, and waits until it answers.
func (a *Alertmanager) Start(ctx context.Context) error {
	if err := a.server.start(); err != nil {
		return err
	}
	return a.server.await(ctx, answers(http.MethodGet, a.URL+"/-/ready"))
}
