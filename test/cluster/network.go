package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const networkSocket = "network.sock"

// network stands in for kube-proxy and the pod network. The API server asks it,
// by HTTP CONNECT, for each Service, pod or kubelet address that it dials, and
// is joined to a server on loopback. So the chart is installed unchanged.
type network struct {
	mu     sync.Mutex
	routes map[string]*route // by "host:port", or ":port" for any host
}

// route hands each new connection to the next backend that accepts it.
type route struct {
	backends []string
	next     int
	open     map[net.Conn]string
}

func startNetwork(life context.Context, socket string) (*network, error) {
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, err
	}
	n := &network{routes: map[string]*route{}}
	serve(life, listener, n)
	return n, nil
}

func serve(life context.Context, listener net.Listener, handler http.Handler) {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	context.AfterFunc(life, func() { _ = server.Close() })
	go func() { _ = server.Serve(listener) }() // ends with Close
}

// route sets an address's backends, and cuts its connections to any other.
func (n *network) route(address string, backends ...string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	r := n.routes[address]
	if r == nil {
		r = &route{open: map[net.Conn]string{}}
		n.routes[address] = r
	}
	r.backends = backends
	for conn, backend := range r.open {
		if !slices.Contains(backends, backend) {
			_ = conn.Close()
		}
	}
}

// dial returns a connection and the function that ends it.
func (n *network) dial(address string) (net.Conn, func(), error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	_, port, _ := net.SplitHostPort(address)
	r := cmp.Or(n.routes[address], n.routes[":"+port], &route{})
	for range r.backends {
		r.next++
		backend := r.backends[r.next%len(r.backends)]
		if conn, err := net.Dial("tcp", backend); err == nil {
			r.open[conn] = backend
			return conn, func() {
				n.mu.Lock()
				defer n.mu.Unlock()
				delete(r.open, conn)
				_ = conn.Close()
			}, nil
		}
	}
	return nil, nil, errors.New("connection refused")
}

func (n *network) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	backend, hangUp, err := n.dial(request.URL.Host)
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	defer hangUp()
	caller, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer caller.Close()
	// A failed write or copy means that one side hung up, which ends the tunnel.
	_, _ = io.WriteString(caller, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(backend, caller)
		_ = backend.Close()
	}()
	_, _ = io.Copy(caller, backend)
}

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
