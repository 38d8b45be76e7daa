package kured

import (
	"errors"
	"net"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// prometheusURL gives the address at which nodegate's pod finds kured's Prometheus.
func (in *Installation) prometheusURL(s *settings) string {
	address, err := url.Parse(s.text("prometheus-url"))
	if err != nil || address.Hostname() == "" {
		s.check("prometheus-url", errors.New("must be like http://prometheus.monitoring:9090"))
		return ""
	}
	if address.User != nil || address.RawQuery != "" {
		s.note("--prometheus-url's credentials and query are not carried over: put credentials in a Secret, and add basicAuth or bearerToken")
	}
	address.User, address.RawQuery, address.Fragment = nil, "", ""
	host := address.Hostname()
	address.Host = strings.Replace(address.Host, host, in.prometheusHost(s, host), 1)
	in.noteConnectionSettings(s, address.Scheme)
	return address.String()
}

func (in *Installation) prometheusHost(s *settings, host string) string {
	const remedy = "change the alerts gate's url to one that nodegate's pod can reach"
	ip := net.ParseIP(host)
	switch {
	case strings.EqualFold(host, "localhost"), ip.IsLoopback(), ip.IsUnspecified():
		s.note("--prometheus-url points into kured's own pod or node: %s", remedy)
	case slices.ContainsFunc(in.pod.HostAliases, func(a hostAlias) bool { return slices.Contains(a.Hostnames, host) }):
		s.note("--prometheus-url's host is one of the pod's hostAliases: %s", remedy)
	case ip != nil, strings.Contains(host, "."):
	case !in.pod.usesClusterDNS():
		s.note("--prometheus-url has a short name that kured looks up outside the cluster's DNS: %s", remedy)
	case in.namespace == "":
		s.note("--prometheus-url names a Service in kured's namespace, which the input does not tell: import again with -n")
	default:
		s.note("--prometheus-url's short name is taken for a Service in kured's namespace, and written in full")
		return host + "." + in.namespace + ".svc"
	}
	return host
}

func (p *podSpec) usesClusterDNS() bool {
	clusterFirst := p.DNSPolicy == "" || p.DNSPolicy == corev1.DNSClusterFirst
	return clusterFirst && !p.HostNetwork || p.DNSPolicy == corev1.DNSClusterFirstWithHostNet
}

// noteConnectionSettings names what Go's HTTP client picks up from kured's container.
func (in *Installation) noteConnectionSettings(s *settings, scheme string) {
	proxy := scheme + "_proxy"
	if s.env.hasAny(proxy, strings.ToUpper(proxy)) {
		s.note("%s is not carried over: check that nodegate's pod can reach Prometheus", strings.ToUpper(proxy))
	}
	mountsCertificates := slices.ContainsFunc(in.container.VolumeMounts, func(m volumeMount) bool {
		return strings.HasPrefix(m.MountPath, "/etc/ssl") || strings.HasPrefix(m.MountPath, "/etc/pki")
	})
	if scheme == "https" && (mountsCertificates || s.env.hasAny("SSL_CERT_FILE", "SSL_CERT_DIR")) {
		s.note("the certificates that kured's container trusts are not carried over: give the alerts gate the CA of Prometheus")
	}
}
