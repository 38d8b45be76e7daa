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
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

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
		return nil, permanentError{err}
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
	if refusal, ok := errors.AsType[permanentError](err); ok {
		return nil, refusal
	}
	// The library has no type for this error.
	if strings.Contains(err.Error(), "unable to authenticate") {
		return nil, permanentError{fmt.Errorf("%s does not accept the Secret's key for user %q", address, config.User)}
	}
	return nil, fmt.Errorf("logging in to %s: %w", address, err)
}

func clientConfig(user, address, directory string) (*ssh.ClientConfig, error) {
	signer, err := readSecret(directory, privateKeyFile, ssh.ParsePrivateKey)
	if err != nil {
		return nil, err
	}
	hosts, err := readSecret(directory, knownHostsFile, parseKnownHosts)
	if err != nil {
		return nil, err
	}
	return &ssh.ClientConfig{
		User:              user,
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(signer)},
		HostKeyAlgorithms: hosts.algorithms(address, signer.PublicKey()),
		HostKeyCallback:   hosts.verify,
	}, nil
}

// readSecret parses one of the Secret's files, without the byte order mark that an editor may have added.
func readSecret[T any](directory, name string, parse func([]byte) (T, error)) (parsed T, err error) {
	data, err := os.ReadFile(filepath.Join(directory, name))
	if err == nil {
		parsed, err = parse(bytes.TrimPrefix(data, []byte("\ufeff")))
	}
	if err != nil {
		return parsed, fmt.Errorf("reading %s from the Secret: %w", name, err)
	}
	return parsed, nil
}
