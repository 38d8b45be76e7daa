//go:build linux

package reach

import (
	"net"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh/knownhosts"
)

// No file can vouch for a key that it does not hold, and a refusal of one is never retried.
func FuzzKnownHosts(f *testing.F) {
	const address = "192.0.2.1:22"
	_, listed := newKey(NewWithT(f))
	_, stranger := newKey(NewWithT(f))
	for _, host := range []string{address, "*", "!192.0.2.1", knownhosts.HashHostname("192.0.2.1")} {
		line := knownhosts.Line([]string{host}, listed.PublicKey())
		f.Add(line)
		f.Add("# nodes\r\n\r\n@cert-authority " + line + "\r\n@revoked " + line)
	}
	f.Fuzz(func(t *testing.T, text string) {
		hosts, err := parseKnownHosts([]byte(text))
		if err != nil {
			return
		}
		g := NewWithT(t)
		g.Expect(hosts.algorithms(address, stranger.PublicKey())).NotTo(ContainElement(""))
		g.Expect(hosts.verify(address, &net.TCPAddr{}, stranger.PublicKey())).To(BeAssignableToTypeOf(permanentError{}))
	})
}
