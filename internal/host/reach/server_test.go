//go:build linux

package reach

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/test/hosttest"
)

// server is an SSH server on loopback. It gives commands to a real shell, with
// the state directory moved into a simulated node.
type server struct {
	*hosttest.Node
	g        Gomega
	listener net.Listener
	config   *ssh.ServerConfig
	// secret is a directory with a key that the server accepts, and known_hosts.
	secret  string
	hostKey ssh.Signer
	// sent, if set, is told of each piece of standard output once it is on its way.
	sent func([]byte)

	start    sync.Once
	mutex    sync.Mutex
	commands []string
	conns    []net.Conn
}

func newKey(g Gomega) (crypto.PrivateKey, ssh.Signer) {
	_, key, err := ed25519.GenerateKey(nil)
	g.Expect(err).NotTo(HaveOccurred())
	signer, err := ssh.NewSignerFromKey(key)
	g.Expect(err).NotTo(HaveOccurred())
	return key, signer
}

func startServer(t *testing.T) *server {
	s := &server{Node: hosttest.AptNode(t), g: NewWithT(t), secret: t.TempDir()}
	s.Remove(host.StateDirectory)
	userKey := s.newUserKey()
	s.config = &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if !bytes.Equal(key.Marshal(), userKey.Marshal()) {
			return nil, errors.New("unknown key")
		}
		return &ssh.Permissions{}, nil
	}}
	// Like sshd, it has several keys. The client knows the one that its library likes least.
	preferred, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	s.g.Expect(err).NotTo(HaveOccurred())
	preferredSigner, err := ssh.NewSignerFromKey(preferred)
	s.g.Expect(err).NotTo(HaveOccurred())
	_, s.hostKey = newKey(s.g)
	s.config.AddHostKey(preferredSigner)
	s.config.AddHostKey(s.hostKey)

	s.listener, err = new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	s.g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { _ = s.listener.Close() })
	s.writeSecret(knownHostsFile, s.knownAs(s.hostKey))
	return s
}

func (s *server) newUserKey() ssh.PublicKey {
	key, signer := newKey(s.g)
	block, err := ssh.MarshalPrivateKey(key, "")
	s.g.Expect(err).NotTo(HaveOccurred())
	s.writeSecret(privateKeyFile, string(pem.EncodeToMemory(block)))
	return signer.PublicKey()
}

func (s *server) knownAs(key ssh.Signer) string {
	return knownhosts.Line([]string{s.listener.Addr().String()}, key.PublicKey()) + "\n"
}

func (s *server) writeSecret(name, content string) {
	s.g.Expect(os.WriteFile(filepath.Join(s.secret, name), []byte(content), 0o600)).To(Succeed())
}

// target starts serving, which ends the time for changing the configuration.
func (s *server) target(user string) *host.SSH {
	s.start.Do(func() { go s.accept() })
	return &host.SSH{Address: "127.0.0.1", Port: int(netip.MustParseAddrPort(s.listener.Addr().String()).Port()), User: user}
}

func (s *server) seen() []string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.Clone(s.commands)
}

func (s *server) hangUp() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, conn := range s.conns {
		_ = conn.Close()
	}
}

func (s *server) accept() {
	for {
		conn, err := s.listener.Accept()
		if err != nil {
			return
		}
		s.mutex.Lock()
		s.conns = append(s.conns, conn)
		s.mutex.Unlock()
		go s.serve(conn)
	}
}

func (s *server) serve(conn net.Conn) {
	_, channels, requests, err := ssh.NewServerConn(conn, s.config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for opening := range channels {
		if channel, requests, err := opening.Accept(); err == nil {
			go s.session(channel, <-requests)
		}
	}
}

func (s *server) session(channel ssh.Channel, request *ssh.Request) {
	defer channel.Close()
	var asked struct{ Command string }
	if request == nil || ssh.Unmarshal(request.Payload, &asked) != nil || request.Reply(true, nil) != nil {
		return
	}
	s.mutex.Lock()
	s.commands = append(s.commands, asked.Command)
	s.mutex.Unlock()

	_, _ = io.WriteString(channel, "A login script that chatters, with no line break.")
	shell := s.shell(asked.Command)
	shell.Stdin, shell.Stdout, shell.Stderr = channel, output{channel, s.sent}, channel.Stderr()
	_ = shell.Run()
	_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(shell.ProcessState.ExitCode())}))
}

type output struct {
	channel io.Writer
	sent    func([]byte)
}

func (o output) Write(data []byte) (int, error) {
	n, err := o.channel.Write(data)
	if o.sent != nil {
		o.sent(data)
	}
	return n, err
}

func (s *server) shell(command string) *exec.Cmd {
	shell := exec.Command("sh", "-c", strings.ReplaceAll(command, host.StateDirectory, s.Path(host.StateDirectory)))
	shell.Env = []string{"PATH=" + s.Path("/usr/bin") + ":/usr/bin:/bin"}
	return shell
}
