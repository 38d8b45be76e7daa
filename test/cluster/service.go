package cluster

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Expose puts a server on loopback behind a new Service, whose port is named
// http, for the API server to reach: as a webhook, or through its proxy. Other
// processes cannot resolve or dial the Service.
func (c *Cluster) Expose(ctx context.Context, namespace, name string, port int32, serverURL string) error {
	backend, err := url.Parse(serverURL)
	if err != nil {
		return err
	}
	meta := metav1.ObjectMeta{Namespace: namespace, Name: name}
	service := &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "http", Port: port}}}}
	// The proxy dials only a pod's address. This pod is never scheduled, so no drain meets it.
	pod := &corev1.Pod{ObjectMeta: meta, Spec: PodTemplate(name).Spec}
	pod.Spec.SchedulerName = "none"
	if err := c.Create(ctx, service, pod); err != nil {
		return err
	}
	pod.Status.PodIP = service.Spec.ClusterIP
	if err := c.Client.Status().Update(ctx, pod); err != nil {
		return err
	}
	c.network.route(net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(int(port))), backend.Host)
	return c.Apply(ctx, fmt.Sprintf(`apiVersion: v1
kind: Endpoints
metadata: {namespace: %[1]q, name: %[2]q}
subsets:
  - addresses: [{ip: %[3]q, targetRef: {kind: Pod, namespace: %[1]q, name: %[2]q}}]
    ports: [{name: http, port: %[4]d}]
`, namespace, name, service.Spec.ClusterIP, port)).Err()
}
