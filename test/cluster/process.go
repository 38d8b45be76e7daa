package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	// patience bounds every wait. It is long because it costs nothing when things work.
	patience     = 3 * time.Minute
	pollInterval = 50 * time.Millisecond
)

// sandbox is a process group and a temporary directory that end with this
// process, however it ends: a watchdog waits for a pipe from us to close.
type sandbox struct {
	dir      string
	leader   *exec.Cmd // holds the group's number while its members come and go
	watchdog *exec.Cmd
	lifeline io.Closer
}

func newSandbox() (*sandbox, error) {
	dir, err := os.MkdirTemp("", "nodegate-")
	if err != nil {
		return nil, err
	}
	s := &sandbox{dir: dir, leader: exec.Command("sleep", "2000000000")}
	s.leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := s.leader.Start(); err != nil {
		return nil, err
	}
	// A dying process may still create a file, hence the second try.
	const script = `read -r _; kill -s KILL -- "-$0"; rm -rf "$1" || { sleep 1; rm -rf "$1"; }`
	s.watchdog = exec.Command("sh", "-c", script, strconv.Itoa(s.leader.Process.Pid), dir)
	s.watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if s.lifeline, err = s.watchdog.StdinPipe(); err == nil {
		err = s.watchdog.Start()
	}
	if err != nil {
		return nil, errors.Join(err, s.leader.Process.Kill())
	}
	return s, nil
}

func (s *sandbox) close() {
	// The leader is killed, and a second close finds everything gone: neither is a fault.
	_ = s.lifeline.Close()
	_ = s.watchdog.Wait()
	_ = s.leader.Wait()
}

func (s *sandbox) path(name string) string { return filepath.Join(s.dir, name) }

func (s *sandbox) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: s.leader.Process.Pid}
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0 log_path="+s.path("race"))
	return cmd
}

// server is a long-running program that can be stopped and started again.
type server struct {
	sandbox       *sandbox
	name, program string
	args, env     []string

	mu      sync.Mutex
	process *os.Process
	exited  chan struct{}
}

func (s *sandbox) server(name, program string, args ...string) *server {
	return &server{sandbox: s, name: name, program: program, args: args}
}

func (s *server) start() error {
	if s.running() {
		return nil
	}
	log, err := os.OpenFile(s.sandbox.path(s.name+".log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := s.sandbox.command(context.Background(), s.program, s.args...)
	cmd.Env = append(cmd.Env, s.env...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.sandbox.dir, log, log
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("starting %s: %w", s.name, err)
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // the log says why
		close(exited)
	}()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.process, s.exited = cmd.Process, exited
	return nil
}

func (s *server) current() (*os.Process, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.process, s.exited
}

func (s *server) running() bool {
	process, exited := s.current()
	select {
	case <-exited:
		return false
	default:
		return process != nil
	}
}

// stop sends the signal and waits for the exit.
func (s *server) stop(signal syscall.Signal) {
	process, exited := s.current()
	if process == nil {
		return
	}
	_ = process.Signal(signal) // it may have exited already
	select {
	case <-exited:
	case <-time.After(patience):
		_ = process.Kill()
		<-exited
	}
}

func (s *server) logTail() string {
	lines := strings.Split(s.log(), "\n")
	return "its log ends:\n" + strings.Join(lines[max(0, len(lines)-20):], "\n")
}

func (s *server) log() string {
	content, err := os.ReadFile(s.sandbox.path(s.name + ".log"))
	if err != nil {
		return err.Error()
	}
	return string(content)
}

// await polls until the server is ready, and gives up at once if it exits.
func (s *server) await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	err := Poll(ctx, s.name, func(ctx context.Context) error {
		if !s.running() {
			cancel(errors.New("it exited"))
		}
		return ready(ctx)
	})
	if err != nil {
		return fmt.Errorf("%w\n%s", err, s.logTail())
	}
	return nil
}

// Bounded gives a step of a suite a deadline, so that a command or a request
// that hangs fails its spec, not the whole run. It suits Ginkgo's AroundNode.
func Bounded(ctx context.Context, step func(context.Context)) {
	// Long enough to compile with a cold cache.
	ctx, cancel := context.WithTimeout(ctx, 4*patience)
	defer cancel()
	step(ctx)
}

// Poll calls check until it succeeds. After three minutes it reports the last complaint.
func Poll(ctx context.Context, what string, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var complaint error
	for pause := pollInterval; ; pause = min(pause*5/4, 10*pollInterval) {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if complaint == nil || ctx.Err() == nil {
			complaint = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w: %w", what, context.Cause(ctx), complaint)
		case <-time.After(pause):
		}
	}
}

// answers is a check that a request with no body gets a 200.
func answers(method, url string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := fetch(ctx, method, url)
		return err
	}
}

func fetch(ctx context.Context, method, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, http.NoBody)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return body, err
}

// portClaims are UDP sockets, kept until the process ends. They tell other test
// processes that a port is spoken for while its server is not listening.
var portClaims sync.Map

// FreeAddress picks a loopback port below the kernel's ephemeral range, so that
// no outgoing connection takes it while its server is stopped.
func FreeAddress() string {
	for {
		address := "127.0.0.1:" + strconv.Itoa(10300+rand.IntN(22000))
		// Any other fault is for the server to report.
		if !errors.Is(claim(address), syscall.EADDRINUSE) {
			return address
		}
	}
}

func claim(address string) error {
	socket, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	portClaims.Store(address, socket)
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return listener.Close()
}
