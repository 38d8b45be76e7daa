package preflight

import (
	"testing"

	. "github.com/onsi/gomega"
)

const metricsPage = `# HELP apiserver_request_total [STABLE] Counter of apiserver requests.
apiserver_request_total{code="200",verb="GET"} 12
# TYPE apiserver_requested_deprecated_apis gauge
apiserver_requested_deprecated_apis{group="",removed_release="",resource="endpoints",subresource="",version="v1"} 1
apiserver_requested_deprecated_apis{group="flowcontrol.apiserver.k8s.io",removed_release="1.32",resource="flowschemas",subresource="",version="v1beta3"} 1
apiserver_requested_deprecated_apis{group="flowcontrol.apiserver.k8s.io",removed_release="1.32",resource="flowschemas",subresource="status",version="v1beta3"} 1
apiserver_requested_deprecated_apis{group="networking.k8s.io",removed_release="1.37",resource="servicecidrs",subresource="",version="v1beta1"} 1
`

func TestOnlyAPIsThatAreGoneByTheTargetAreNamed(t *testing.T) {
	g := NewWithT(t)
	g.Expect(RemovedAPIs([]byte(metricsPage), "v1.31.9")).To(BeEmpty())
	g.Expect(RemovedAPIs([]byte(metricsPage), "v1.32.0")).
		To(ConsistOf(warning("v1.32.0 no longer serves flowcontrol.apiserver.k8s.io/v1beta3 flowschemas, requested since")))
	g.Expect(RemovedAPIs([]byte(metricsPage), "v1.38.1")).
		To(ConsistOf(warning("v1beta3 flowschemas, networking.k8s.io/v1beta1 servicecidrs, requested")))
	g.Expect(RemovedAPIs([]byte("apiserver_request_total 1\n"), "v1.38.1")).To(BeEmpty())
}

func TestUnreadableMetricsDoNotPassForClean(t *testing.T) {
	for _, page := range []string{"", "<html>Sign in</html>", metricsPage[:len(metricsPage)-20]} {
		NewWithT(t).Expect(RemovedAPIs([]byte(page), "v1.31.9")).To(ConsistOf(warning("cannot tell which APIs are in use")))
	}
}

func FuzzRemovedAPIs(f *testing.F) {
	f.Add(metricsPage)
	f.Fuzz(func(t *testing.T, page string) {
		found := RemovedAPIs([]byte(page), "v1.38.1")
		NewWithT(t).Expect(found).To(Or(BeEmpty(), HaveExactElements(warning(""))), "metrics give one warning at most, and never block")
	})
}
