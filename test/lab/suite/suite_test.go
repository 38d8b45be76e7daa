//go:build lab

// Package suite tests nodegate on the lab's real kubeadm nodes, as a user would: with Helm, kubectl and the command line.
package suite

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/lab"
)

const (
	oldVersion = "v1.33.4"
	newVersion = "v1.34.3"
)

// The lab that is up, and a client of it.
var (
	cluster *lab.Lab
	api     client.Client
)

func TestLab(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(5 * time.Minute)
	SetDefaultEventuallyPollingInterval(time.Second)
	EnforceDefaultTimeoutsWhenUsingContexts()
	suite, reporter := GinkgoConfiguration()
	// A lab that failed stays up to be looked at, and a checkout has room for one.
	suite.FailFast = true
	RunSpecs(t, "Lab", suite, reporter)
}

var _ = BeforeSuite(func() {
	log.SetLogger(GinkgoLogr)
	klog.SetLogger(logr.Discard()) // client-go reports each absence of the API server
	Expect(v1alpha1.AddToScheme(scheme.Scheme)).To(Succeed())
})

// useLab gives the specs of an ordered container one lab, with nodegate installed, and takes it down if they pass.
// With LAB_REUSE set, they get the lab that is up already, with nodegate rebuilt, and leave it up.
func useLab(options lab.Options) {
	reuse := os.Getenv("LAB_REUSE") != ""
	BeforeAll(func(ctx context.Context) {
		// AfterAll would run before the last spec's own cleanups, which need the lab.
		DeferCleanup(func(ctx context.Context) {
			switch {
			case cluster == nil:
			case CurrentSpecReport().Failed():
				diagnose(ctx)
			case !reuse:
				expectCleanTearDown(ctx)
			}
		})
		var err error
		if reuse {
			cluster, err = lab.Open(GinkgoWriter)
		} else {
			cluster, err = lab.Up(ctx, options, GinkgoWriter)
		}
		Expect(err).NotTo(HaveOccurred())
		connect()
		Expect(cluster.Install(ctx, "--set-file", "policy=testdata/policy.yaml")).To(Succeed())
	})
}

func connect() {
	config, err := clientcmd.BuildConfigFromFlags("", cluster.Kubeconfig())
	Expect(err).NotTo(HaveOccurred())
	config.QPS, config.Timeout = -1, 10*time.Second
	api, err = client.New(config, client.Options{})
	Expect(err).NotTo(HaveOccurred())
}

func diagnose(ctx context.Context) {
	for _, command := range []string{
		"get nodes,pods,jobs --all-namespaces --output=wide",
		"get clusterupgrades,upgradeschedules --output=wide",
		"logs --namespace=nodegate --selector=app.kubernetes.io/name=nodegate --prefix --tail=60",
		"logs --namespace=nodegate --selector=nodegate.dev/step --prefix --tail=20",
	} {
		out, err := cluster.Kubectl(ctx, append(strings.Fields(command), "--request-timeout=10s")...)
		GinkgoWriter.Printf("$ kubectl %s\n%s", command, out)
		if err != nil {
			GinkgoWriter.Println(err)
		}
	}
	GinkgoWriter.Printf("The lab is still up, with KUBECONFIG=%s. Remove it with make lab-down.\n", cluster.Kubeconfig())
}
