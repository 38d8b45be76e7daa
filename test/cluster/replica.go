package cluster

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Replica is one nodegate serve process. Its addresses survive restarts.
// Nothing restarts it but Start, so that a crash fails the test.
type Replica struct {
	// WebhookAddress is a host and port.
	WebhookAddress string
	// MetricsURL ends in /metrics; HealthURL has no path.
	MetricsURL, HealthURL string

	cluster   *Cluster
	server    *server
	addresses []string
}

func (c *Cluster) newReplica(binary string) *Replica {
	webhook, metrics, health := FreeAddress(), FreeAddress(), FreeAddress()
	return &Replica{
		WebhookAddress: webhook, MetricsURL: "http://" + metrics + "/metrics", HealthURL: "http://" + health,
		cluster:   c,
		server:    c.sandbox.server(fmt.Sprintf("nodegate-%d", c.serial.Add(1)), binary),
		addresses: []string{"--webhook-address=" + webhook, "--metrics-address=" + metrics, "--health-address=" + health},
	}
}

// Start starts it, unless it is running, and waits until it is ready.
func (r *Replica) Start(ctx context.Context) error {
	if err := r.server.start(); err != nil {
		return err
	}
	return r.server.await(ctx, answers(http.MethodGet, r.HealthURL+"/readyz"))
}

// Stop ends it with SIGTERM, as deleting its pod would.
func (r *Replica) Stop() { r.server.stop(syscall.SIGTERM) }

// Kill ends it with SIGKILL.
func (r *Replica) Kill() { r.server.stop(syscall.SIGKILL) }

// Running says whether the process is alive.
func (r *Replica) Running() bool { return r.server.running() }

// PID is the process's number.
func (r *Replica) PID() int {
	process, _ := r.server.current()
	return process.Pid
}

// Log is all that it has printed, over all its starts.
func (r *Replica) Log() string { return r.server.log() }

// configure gives the process what a kubelet would give the pod's container.
func (r *Replica) configure(ctx context.Context, namespace string, pod corev1.PodSpec) error {
	account, err := r.cluster.AsServiceAccount(ctx, namespace, pod.ServiceAccountName)
	if err != nil {
		return err
	}
	replacements, err := r.mountSecrets(ctx, namespace, pod)
	if err != nil {
		return err
	}
	container := pod.Containers[0]
	fields := map[string]string{"metadata.name": r.server.name, "metadata.namespace": namespace, "spec.serviceAccountName": pod.ServiceAccountName}
	// A GOGC that speeds up the control plane must not change nodegate's memory.
	r.server.env = []string{"KUBECONFIG=" + account.Kubeconfig, "GOGC=100"}
	for _, variable := range container.Env {
		if from := variable.ValueFrom; from != nil && from.FieldRef != nil {
			variable.Value = fields[from.FieldRef.FieldPath]
		}
		r.server.env = append(r.server.env, variable.Name+"="+variable.Value)
		replacements = append(replacements, "$("+variable.Name+")", variable.Value)
	}
	// The last of a repeated flag wins, so our addresses replace the chart's.
	r.server.args = slices.Concat(container.Args, r.addresses)
	for i, arg := range r.server.args {
		r.server.args[i] = strings.NewReplacer(replacements...).Replace(arg)
	}
	return nil
}

// mountSecrets copies mounted Secrets to files, and pairs each mount's path with its stand-in.
func (r *Replica) mountSecrets(ctx context.Context, namespace string, pod corev1.PodSpec) ([]string, error) {
	var pairs []string
	for _, mount := range pod.Containers[0].VolumeMounts {
		volume := pod.Volumes[slices.IndexFunc(pod.Volumes, func(volume corev1.Volume) bool { return volume.Name == mount.Name })]
		if volume.Secret == nil {
			continue
		}
		secret, err := r.cluster.Clientset.CoreV1().Secrets(namespace).Get(ctx, volume.Secret.SecretName, metav1.GetOptions{})
		if err != nil {
			return nil, fmt.Errorf("mounting %s: %w", mount.MountPath, err)
		}
		dir := r.cluster.sandbox.path(r.server.name + "-" + mount.Name)
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
		for key, content := range secret.Data {
			if err := os.WriteFile(filepath.Join(dir, key), content, 0o600); err != nil {
				return nil, err
			}
		}
		pairs = append(pairs, mount.MountPath, dir)
	}
	return pairs, nil
}
