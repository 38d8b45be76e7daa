package reach

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// knownHosts is a file in OpenSSH's known_hosts format.
type knownHosts struct {
	lines []string
	check ssh.HostKeyCallback
}

func parseKnownHosts(data []byte) (knownHosts, error) {
	// The library reads only files, and the pod may have nowhere to write one.
	reader, writer, err := os.Pipe()
	if err != nil {
		return knownHosts{}, err
	}
	defer reader.Close()
	go func() {
		defer writer.Close()
		_, _ = writer.Write(data) // Fails only if the reader has given up, which it reports.
	}()
	check, err := knownhosts.New(fmt.Sprintf("/dev/fd/%d", reader.Fd()))
	return knownHosts{lines: strings.Split(string(data), "\n"), check: check}, err
}

// algorithms puts first the types of key that we can check, as OpenSSH does. Otherwise
// a node that is known by its Ed25519 key would show its ECDSA key and be refused.
// stranger is any key that is not the node's: its refusal lists those that are.
func (k knownHosts) algorithms(address string, stranger ssh.PublicKey) []string {
	refusal, ok := errors.AsType[*knownhosts.KeyError](k.check(address, &net.TCPAddr{}, stranger))
	if !ok {
		return nil
	}
	var known []string
	for _, entry := range refusal.Want {
		switch {
		case strings.HasPrefix(strings.TrimSpace(k.lines[entry.Line-1]), "@cert-authority"):
			return nil // The default order has certificates first.
		case entry.Key.Type() == ssh.KeyAlgoRSA:
			known = append(known, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		default:
			known = append(known, entry.Key.Type())
		}
	}
	others := slices.DeleteFunc(ssh.SupportedAlgorithms().HostKeys, func(name string) bool { return slices.Contains(known, name) })
	return append(known, others...)
}

// verify is the library's check, with errors that say what to mend.
func (k knownHosts) verify(address string, remote net.Addr, key ssh.PublicKey) error {
	err := k.check(address, remote, key)
	name, shown := knownhosts.Normalize(address), key.Type()+" "+ssh.FingerprintSHA256(key)
	switch refusal, ok := errors.AsType[*knownhosts.KeyError](err); {
	case err == nil:
		return nil
	case !ok:
		return permanentError{fmt.Errorf("the host key of %s (%s) is refused: %w", name, shown, err)}
	case len(refusal.Want) == 0:
		return permanentError{fmt.Errorf("%s has no entry for %s, which shows %s; nodes are listed by address", knownHostsFile, name, shown)}
	default:
		return permanentError{fmt.Errorf("the host key of %s (%s) is not the one on line %d of %s", name, shown, refusal.Want[0].Line, knownHostsFile)}
	}
}
