// Command cmd keeps a local cluster up in the background, with nodegate installed.
//
//	cmd up | down | fire ALERT | resolve ALERT
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/nodegate/nodegate/hack/programs"
)

// Paths are relative to the checkout, which also keeps the socket's short enough.
const (
	socketPath     = ".work/cluster.sock"
	logPath        = ".work/cluster.log"
	kubeconfigPath = ".work/kubeconfig"
)

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	root, err := programs.Root()
	if err != nil {
		return err
	}
	if err := os.Chdir(root); err != nil {
		return err
	}
	switch command := strings.Join(args, " "); {
	case command == "up":
		return up(ctx)
	case command == "serve":
		return serve(ctx)
	case command == "down" && !isUp():
		fmt.Println("No cluster is up.")
		return nil
	case command == "down":
		return ask(ctx, "down")
	case len(args) == 2 && (args[0] == "fire" || args[0] == "resolve"):
		return ask(ctx, args[0]+"/"+url.PathEscape(args[1]))
	default:
		return errors.New("say up, down, fire ALERT or resolve ALERT")
	}
}

func up(ctx context.Context) error {
	if isUp() {
		fmt.Println("The cluster is up already. To run a new build, make cluster-down first.")
		return ask(ctx, "usage")
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := errors.Join(options.Fetch(ctx), os.MkdirAll(".work", 0o755)); err != nil {
		return err
	}
	if err := detach(exec.Command(self, "serve")); err != nil {
		return err
	}
	if !isUp() {
		log, _ := os.ReadFile(logPath)
		return fmt.Errorf("the cluster did not start:\n%s", log)
	}
	return ask(ctx, "usage")
}

// detach starts the server in a session of its own, and relays its output until it closes that.
func detach(server *exec.Cmd) error {
	log, err := os.Create(logPath)
	if err != nil {
		return err
	}
	defer log.Close()
	server.Stderr, server.SysProcAttr = log, &syscall.SysProcAttr{Setsid: true}
	progress, err := server.StdoutPipe()
	if err != nil {
		return err
	}
	if err := server.Start(); err != nil {
		return err
	}
	_, err = io.Copy(os.Stdout, progress)
	return err
}

func dial(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socketPath) }

func isUp() bool {
	conn, err := net.Dial("unix", socketPath)
	return err == nil && conn.Close() == nil
}

// ask sends the server a command and prints its answer.
func ask(ctx context.Context, command string) error {
	if !isUp() {
		return errors.New("no cluster is up: make cluster-up")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://localhost/"+command, http.NoBody)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DialContext: dial}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return errors.New(strings.TrimSpace(string(answer)))
	}
	fmt.Print(string(answer))
	return err
}
