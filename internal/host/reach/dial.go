package reach

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/nodegate/nodegate/internal/host"
)

const (
	privateKeyFile = "ssh-privatekey"
	knownHostsFile = "known_hosts"
	loginTimeout   = time.Minute
)

// dial logs in to a node whose host key is known. There is no way to skip that check.
func dial(ctx context.Context, target host.SSH, directory string) (*ssh.Client, error) {
	address := net.JoinHostPort(target.Address, strconv.Itoa(cmp.Or(target.Port, 22)))
	config, err := clientConfig(cmp.Or(target.User, "root"), address, directory)
	if err != nil {
		return nil, hopeless{err}
	}
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	connection, channels, requests, err := ssh.NewClientConn(conn, address, config)
	if err == nil {
		return ssh.NewClient(connection, channels, requests), nil
	}
	// The library has no type for this error.
	if strings.Contains(err.Error(), "unable to authenticate") {
		return nil, hopeless{fmt.Errorf("%s does not accept the Secret's key for user %q", address, config.User)}
	}
	return nil, fmt.Errorf("logging in to %s: %w", address, err)
}

func clientConfig(user, address, directory string) (*ssh.ClientConfig, error) {
	signer, err := readPrivateKey(filepath.Join(directory, privateKeyFile))
	if err != nil {
		return nil, fmt.Errorf("reading %s from the Secret: %w", privateKeyFile, err)
	}
	check, err := knownhosts.New(filepath.Join(directory, knownHostsFile))
	if err != nil {
		return nil, fmt.Errorf("reading %s from the Secret: %w", knownHostsFile, err)
	}
	// Our own key is no host's, so the refusal lists the keys that are known.
	var known []knownhosts.KnownKey
	if refusal, ok := errors.AsType[*knownhosts.KeyError](check(address, &net.TCPAddr{}, signer.PublicKey())); ok {
		known = refusal.Want
	}
	return &ssh.ClientConfig{
		User:              user,
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(signer)},
		HostKeyAlgorithms: preferKnown(known),
		HostKeyCallback: func(hostname string, remote net.Addr, key ssh.PublicKey) error {
			return explainHostKey(check(hostname, remote, key), address, key)
		},
	}, nil
}

func readPrivateKey(path string) (ssh.Signer, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return ssh.ParsePrivateKey(bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff"))))
}

// preferKnown asks first for a type of key that we can check, as OpenSSH does.
// Otherwise a node that is known by its Ed25519 key would show its ECDSA key and be refused.
func preferKnown(known []knownhosts.KnownKey) []string {
	var preferred []string
	for _, entry := range known {
		switch {
		case isAuthority(entry):
			return nil // The default order has certificates first.
		case entry.Key.Type() == ssh.KeyAlgoRSA:
			preferred = append(preferred, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		default:
			preferred = append(preferred, entry.Key.Type())
		}
	}
	return append(preferred, slices.DeleteFunc(ssh.SupportedAlgorithms().HostKeys, func(algorithm string) bool {
		return slices.Contains(preferred, algorithm)
	})...)
}

// isAuthority reads the entry's line again, because the library does not tell.
func isAuthority(entry knownhosts.KnownKey) bool {
	data, _ := os.ReadFile(entry.Filename)
	lines := strings.Split(string(data), "\n")
	return entry.Line <= len(lines) && strings.HasPrefix(strings.TrimSpace(lines[entry.Line-1]), "@cert-authority")
}

func explainHostKey(err error, address string, key ssh.PublicKey) error {
	name, shown := knownhosts.Normalize(address), key.Type()+" "+ssh.FingerprintSHA256(key)
	switch refusal, ok := errors.AsType[*knownhosts.KeyError](err); {
	case err == nil:
		return nil
	case !ok:
		return hopeless{fmt.Errorf("the host key of %s (%s) is refused: %w", name, shown, err)}
	case len(refusal.Want) == 0:
		return hopeless{fmt.Errorf("%s has no entry for %s, which shows %s; nodes are listed by address", knownHostsFile, name, shown)}
	default:
		return hopeless{fmt.Errorf("the host key of %s (%s) is not the one on line %d of %s", name, shown, refusal.Want[0].Line, knownHostsFile)}
	}
}
