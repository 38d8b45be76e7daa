package reach

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/host/system"
)

// These are all the commands that a node's shell ever sees.
const (
	sudo = "sudo -n "

	// inspectCommand prints the node's architecture, and the digest of its copy of this program.
	inspectCommand = `sh -c 'echo; echo $(uname -m) $(sha256sum ` + host.Binary + ` 2>/dev/null)'`

	// installCommand reads a digest and then the program. A broken connection looks
	// like the end of the file, so only the digest tells that all has arrived.
	installCommand = `sh -ec 'umask 077; mkdir -p ` + host.StateDirectory + `; part=$(mktemp ` + host.Binary + `.XXXXXX); ` +
		`trap "rm -f $part" EXIT; read -r sum; cat >"$part"; echo "$sum  $part" | sha256sum -c >&2; ` +
		`chmod 700 "$part"; mv -f "$part" ` + host.Binary + `'`

	attachCommand = host.Binary + " host attach"
)

// architectures gives Go's name for those of uname's that differ.
var architectures = map[string]string{"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm"}

// login is an SSH connection that runs commands as root.
type login struct {
	client *ssh.Client
	prefix string
}

func overSSH(ctx context.Context, task host.Task, directory string, log io.Writer) (string, error) {
	client, err := dial(ctx, *task.SSH, directory)
	if err != nil {
		return "", err
	}
	defer client.Close()
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()

	node := login{client: client}
	if client.User() != "root" {
		node.prefix = sudo
	}
	if err := node.install(); err != nil {
		return "", err
	}
	answer, err := node.run(attachCommand, strings.NewReader(task.Encode()), log)
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok && exit.ExitStatus() == 126 {
		return "", permanentError{fmt.Errorf("the node cannot execute %s; is it mounted noexec?", host.Binary)}
	}
	return answer, err
}

// install copies this program to the node, unless it is there.
func (l login) install() error {
	wanted, err := system.SHA256(system.Self)
	if err != nil {
		return err
	}
	answer, err := l.setUp("becoming root on the node", inspectCommand, nil)
	if err != nil {
		return err
	}
	architecture, present, _ := strings.Cut(lastLine(answer), " ")
	if architecture != runtime.GOARCH && architectures[architecture] != runtime.GOARCH {
		return permanentError{fmt.Errorf("the node is %q and this pod is %s, so it cannot run the pod's program; use the host executor", architecture, runtime.GOARCH)}
	}
	if strings.HasPrefix(present, wanted) {
		return nil
	}
	program, err := os.Open(system.Self)
	if err != nil {
		return err
	}
	defer program.Close()
	_, err = l.setUp("copying nodegate to the node", installCommand, io.MultiReader(strings.NewReader(wanted+"\n"), program))
	return err
}

// setUp runs a command that would fail the same way again, unlike a broken connection.
func (l login) setUp(purpose, command string, stdin io.Reader) (string, error) {
	var complaint bytes.Buffer
	answer, err := l.run(command, stdin, &complaint)
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok && exit.Signal() == "" {
		return "", permanentError{fmt.Errorf("%s: exit status %d: %s", purpose, exit.ExitStatus(), strings.TrimSpace(complaint.String()))}
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", purpose, err)
	}
	return answer, nil
}

func (l login) run(command string, stdin io.Reader, stderr io.Writer) (string, error) {
	session, err := l.client.NewSession()
	if err != nil {
		return "", err
	}
	defer session.Close()
	session.Stdin, session.Stderr = stdin, stderr
	answer, err := session.Output(l.prefix + command)
	return string(answer), err
}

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
// otherKey is any key that is not the node's: its refusal lists those that are.
func (k knownHosts) algorithms(address string, otherKey ssh.PublicKey) []string {
	refusal, ok := errors.AsType[*knownhosts.KeyError](k.check(address, &net.TCPAddr{}, otherKey))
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
