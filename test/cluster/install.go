package cluster

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// InstallOptions describes a release. The zero value is the chart's defaults.
type InstallOptions struct {
	// Values is the text of a values file; see [PolicyValues].
	Values string
	// Replicas is how many processes to run, whatever the chart says; the default is one.
	Replicas int
	// Name and Namespace default to nodegate.
	Name, Namespace string
	// Chart is a directory or an archive; the default is the checkout's.
	Chart string
	// Binary is the path of the nodegate that the replicas run; the default is the one under test.
	Binary string
	// Helm4 installs with Helm 4 instead of 3.
	Helm4 bool
}

// Release is nodegate installed by the real Helm from the unchanged chart.
//
// The Deployment's pods are simulated like any other. The work is done by local
// processes that have its arguments and its service account, and the API server
// reaches them through the chart's Service.
type Release struct {
	Name, Namespace string
	Replicas        []*Replica
	// Notes is what Helm printed last.
	Notes string
	// Helm4 says which Helm the next Upgrade or Uninstall uses.
	Helm4 bool

	cluster  *Cluster
	chart    string
	template corev1.PodTemplateSpec
	services []string
}

// PolicyValues turns a policy into the values that install it. More values can be appended.
func PolicyValues(policy string) string {
	return "policy:\n  " + strings.ReplaceAll(strings.TrimSpace(policy), "\n", "\n  ") + "\n"
}

// Install installs the chart and waits until every replica is ready.
func (c *Cluster) Install(ctx context.Context, options InstallOptions) (*Release, error) {
	r := &Release{
		Name: cmp.Or(options.Name, "nodegate"), Namespace: cmp.Or(options.Namespace, "nodegate"), Helm4: options.Helm4,
		cluster: c, chart: cmp.Or(options.Chart, c.chart()),
	}
	binary, err := c.Path(ctx, cmp.Or(options.Binary, "nodegate"))
	if err != nil {
		return nil, err
	}
	for range cmp.Or(options.Replicas, 1) {
		r.Replicas = append(r.Replicas, c.newReplica(binary))
	}
	if err := r.Upgrade(ctx, options.Values); err != nil {
		r.kill()
		return nil, err
	}
	return r, nil
}

func (c *Cluster) chart() string { return filepath.Join(c.Root, "charts", "nodegate") }

// Upgrade runs helm upgrade with these values in place of the last, and any
// further flags. If the pod template changed, it restarts the replicas in turn.
// Otherwise it does not wait for them to notice the change.
func (r *Release) Upgrade(ctx context.Context, values string, flags ...string) error {
	file := r.cluster.sandbox.path("values.yaml")
	if err := os.WriteFile(file, []byte(values), 0o600); err != nil {
		return err
	}
	result := r.helm(ctx, append([]string{"upgrade", r.Name, r.chart, "--install", "--create-namespace", "--values", file}, flags...)...)
	if err := result.Err(); err != nil {
		return fmt.Errorf("helm upgrade: %w", err)
	}
	r.Notes = result.Stdout
	if err := r.findServices(ctx); err != nil {
		return err
	}
	r.RouteTo(r.Replicas...)
	return r.rollOut(ctx)
}

// UpgradeToCheckout is Upgrade for a release that was installed with another
// chart and binary. It stops all the old replicas before Helm runs.
func (r *Release) UpgradeToCheckout(ctx context.Context, values string, flags ...string) error {
	binary, err := r.cluster.binary()
	if err != nil {
		return err
	}
	for _, replica := range r.Replicas {
		replica.Stop()
		replica.server.program = binary
	}
	// The replicas must start even if both charts have the same pod template.
	r.chart, r.template = r.cluster.chart(), corev1.PodTemplateSpec{}
	return r.Upgrade(ctx, values, flags...)
}

// Uninstall runs helm uninstall and ends the replicas. It leaves out the chart's
// hook, which needs a node to run on and a live replica.
func (r *Release) Uninstall(ctx context.Context) error {
	defer r.kill()
	return r.helm(ctx, "uninstall", r.Name, "--no-hooks").Err()
}

// RouteTo sends webhook calls to these replicas alone. As behind a real Service,
// each new connection goes to the next live replica, and the API server reuses
// connections: to be sure that a call reaches a certain replica, name only that one.
func (r *Release) RouteTo(replicas ...*Replica) {
	backends := make([]string, len(replicas))
	for i, replica := range replicas {
		backends[i] = replica.WebhookAddress
	}
	for _, service := range r.services {
		r.cluster.network.route(service, backends...)
	}
}

// Logs is the logs of all replicas, one after the other. It is empty on nil.
func (r *Release) Logs() string {
	if r == nil {
		return ""
	}
	var logs strings.Builder
	for i, replica := range r.Replicas {
		fmt.Fprintf(&logs, "--- replica %d\n%s", i, replica.Log())
	}
	return logs.String()
}

func (r *Release) helm(ctx context.Context, args ...string) Result {
	args = append(args, "--namespace", r.Namespace)
	if r.Helm4 {
		return r.cluster.Helm4(ctx, args...)
	}
	return r.cluster.Helm(ctx, args...)
}

func (r *Release) kill() {
	for _, replica := range r.Replicas {
		replica.Kill()
	}
}

func (r *Release) list(ctx context.Context, list client.ObjectList) error {
	return r.cluster.Client.List(ctx, list, client.InNamespace(r.Namespace), client.MatchingLabels{"app.kubernetes.io/instance": r.Name})
}

// findServices notes the addresses at which the API server looks for the webhook.
func (r *Release) findServices(ctx context.Context) error {
	var services corev1.ServiceList
	if err := r.list(ctx, &services); err != nil {
		return err
	}
	r.services = nil
	for _, service := range services.Items {
		for _, port := range service.Spec.Ports {
			if port.TargetPort.String() == "webhook" {
				r.services = append(r.services, net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(int(port.Port))))
			}
		}
	}
	if len(r.services) == 0 {
		return fmt.Errorf("no Service of release %s has the target port webhook", r.Name)
	}
	return nil
}

func (r *Release) rollOut(ctx context.Context) error {
	var deployments appsv1.DeploymentList
	if err := r.list(ctx, &deployments); err != nil {
		return err
	}
	if len(deployments.Items) != 1 {
		return fmt.Errorf("release %s has %d Deployments, not one", r.Name, len(deployments.Items))
	}
	template := deployments.Items[0].Spec.Template
	if equality.Semantic.DeepEqual(template, r.template) {
		return nil
	}
	r.template = template
	for _, replica := range r.Replicas {
		replica.Stop()
		if err := replica.configure(ctx, r.Namespace, template.Spec); err != nil {
			return err
		}
		if err := replica.Start(ctx); err != nil {
			return err
		}
	}
	return nil
}
