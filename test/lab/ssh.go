package lab

import (
	"context"
	"os"
	"strings"
)

// SSHUser is an account on every node that may use sudo with no password.
const SSHUser = "ops"

func (l *Lab) createSSHKey(ctx context.Context) error {
	return run(ctx, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "nodegate-lab", "-f", l.SSHKey())
}

// SSHKey returns the path of the private key that root and SSHUser accept on every node.
func (l *Lab) SSHKey() string { return l.path("ssh-key") }

// KnownHosts returns the nodes' host keys, by address, in the format of known_hosts.
func (l *Lab) KnownHosts() (string, error) {
	var hosts strings.Builder
	for _, n := range l.Nodes {
		key, err := os.ReadFile(l.Path(n.Name, "/etc/ssh/ssh_host_ed25519_key.pub"))
		if err != nil {
			return "", err
		}
		hosts.WriteString(n.Address() + " " + string(key))
	}
	return hosts.String(), nil
}
