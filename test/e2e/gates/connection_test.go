package gates_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/bcrypt"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/keyutil"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/hack/programs"
	"github.com/nodegate/nodegate/test/cluster"
)

const (
	password   = "correct horse"
	serverName = "monitoring.test"
)

var _ = Describe("Reaching the servers", func() {
	It("goes through the API server to a Service", func(ctx SpecContext) {
		Expect(c.Expose(ctx, namespace, "prometheus", 9090, c.Prometheus.URL)).To(Succeed())
		fire(ctx, "Far", nil)
		service := func(name string) string {
			return fmt.Sprintf("alerts: {prometheus: {service: {namespace: %s, name: %s, port: 9090}}}", namespace, name)
		}
		Eventually(func() string { return readOnce(ctx, c.Clientset, service("prometheus")) }).Should(Equal("closed: Far is firing"))
		Expect(readOnce(ctx, c.Clientset, service("misspelt"))).To(And(HavePrefix("unknown"), HaveSuffix(`"misspelt" not found`)))
	})

	It("passes a path prefix, mutual TLS and basic auth, and follows a rotated Secret", func(ctx SpecContext) {
		cert, key := selfSigned()
		secret := &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "auth"},
			Data:       map[string][]byte{"crt": cert, "key": key, "password": []byte(password + "\n")},
		}
		Expect(c.Create(ctx, secret)).To(Succeed())
		Expect(programs.Fetch(ctx, GinkgoWriter, programs.Alertmanager)).To(Succeed())
		prometheus := startGuarded(programs.Prometheus.Path("prometheus"), "{global: {evaluation_interval: 500ms}, rule_files: [rules.yaml]}", cert, key)
		alertmanager := startGuarded(programs.Alertmanager.Path("alertmanager"),
			"{route: {receiver: nobody}, receivers: [{name: nobody}]}", cert, key, "--cluster.listen-address=", "--storage.path=data")

		const (
			trust  = "ca: {secret: auth, key: crt}, serverName: " + serverName
			client = "cert: {secret: auth, key: crt}, key: {secret: auth, key: key}"
			login  = "basicAuth: {username: nodegate, password: {secret: auth, key: password}}"
			all    = "tls: {" + trust + ", " + client + "}, " + login
		)
		gate := func(access string) string {
			return fmt.Sprintf("alerts: {prometheus: {url: %q, %s}, alertmanager: {url: %q, %s}, interval: 200ms}", prometheus, access, alertmanager, all)
		}
		col := collect(oneGate(gate(all)), gates.Options{Namespace: namespace})
		Eventually(col.gate).Should(Equal(quiet))

		Expect(readOnce(ctx, c.Clientset, gate("tls: {serverName: "+serverName+", "+client+"}, "+login))).To(MatchRegexp("^unknown: .*unknown authority"))
		Expect(readOnce(ctx, c.Clientset, gate("tls: {"+trust+"}, "+login))).To(HavePrefix("unknown: Prometheus at"))
		Expect(readOnce(ctx, c.Clientset, gate("tls: {"+trust+", "+client+"}"))).To(MatchRegexp("^unknown: .*HTTP 401 Unauthorized$"))

		secret.Data["password"] = []byte("wrong")
		Expect(c.Client.Update(ctx, secret)).To(Succeed())
		Eventually(col.gate).Should(MatchRegexp("^unknown: .*HTTP 401 Unauthorized$"))
	})
})

// selfSigned makes one certificate that serves as authority, server and client.
func selfSigned() (cert, key []byte) {
	GinkgoHelper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Expect(err).NotTo(HaveOccurred())
	template := &x509.Certificate{
		DNSNames: []string{serverName}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = serverName
	der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	Expect(err).NotTo(HaveOccurred())
	key, err = keyutil.MarshalPrivateKeyToPEM(private)
	Expect(err).NotTo(HaveOccurred())
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), key
}

// startGuarded runs Prometheus or Alertmanager under a path prefix, demanding a
// client certificate and a password, and returns its URL.
func startGuarded(program, config string, cert, key []byte, flags ...string) string {
	GinkgoHelper()
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	Expect(err).NotTo(HaveOccurred())
	web := fmt.Appendf(nil, `{basic_auth_users: {nodegate: %q},
  tls_server_config: {cert_file: crt, key_file: key, client_ca_file: crt, client_auth_type: RequireAndVerifyClientCert}}`, hash)
	dir := GinkgoT().TempDir()
	for name, data := range map[string][]byte{"crt": cert, "key": key, "web.yaml": web, "config.yaml": []byte(config), "rules.yaml": []byte(ruleFile(idleRule))} {
		Expect(os.WriteFile(filepath.Join(dir, name), data, 0o600)).To(Succeed())
	}
	address := cluster.FreeAddress()
	url := "https://" + address + "/prefix"
	server := exec.Command(program, append(flags, "--config.file=config.yaml", "--web.config.file=web.yaml", "--web.listen-address="+address, "--web.external-url="+url)...)
	server.Dir, server.Stderr = dir, GinkgoWriter
	Expect(server.Start()).To(Succeed())
	DeferCleanup(func() {
		Expect(server.Process.Kill()).To(Succeed())
		_ = server.Wait() // It reports the kill.
	})
	return url
}
