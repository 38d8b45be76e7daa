package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/nodegate/nodegate/hack/programs"
)

var kubectl = programs.KubernetesClient(serverVersion)

// Result is what a command did. One that could not start has the exit code -1
// and the reason in Stderr.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

// Output is both streams, one after the other.
func (r Result) Output() string { return r.Stdout + r.Stderr }

// Err is nil if the command succeeded, and holds its output otherwise.
func (r Result) Err() error {
	if r.ExitCode == 0 {
		return nil
	}
	return fmt.Errorf("exit code %d: %s", r.ExitCode, strings.TrimSpace(r.Output()))
}

// Kubectl runs the real kubectl.
func (u *User) Kubectl(ctx context.Context, args ...string) Result {
	return Run(u.Command(ctx, "kubectl", args...))
}

// Apply runs kubectl apply on a manifest, with any further flags.
func (u *User) Apply(ctx context.Context, manifest string, flags ...string) Result {
	cmd := u.Command(ctx, "kubectl", append([]string{"apply", "--filename=-"}, flags...)...)
	cmd.Stdin = strings.NewReader(AsYAML(manifest))
	return Run(cmd)
}

// AsYAML keeps an older kubectl from taking a manifest that begins with a brace for JSON.
func AsYAML(manifest string) string { return "---\n" + manifest }

// Helm runs the real Helm 3.
func (u *User) Helm(ctx context.Context, args ...string) Result {
	return Run(u.Command(ctx, "helm", args...))
}

// Helm4 runs the real Helm 4.
func (u *User) Helm4(ctx context.Context, args ...string) Result {
	return Run(u.Command(ctx, "helm4", args...))
}

// Nodegate runs the binary under test.
func (u *User) Nodegate(ctx context.Context, args ...string) Result {
	return Run(u.Command(ctx, "nodegate", args...))
}

// Command prepares a program to run as this user, for a caller that wants to
// give it input, signal it or read it while it runs. The program is kubectl,
// helm, helm4, nodegate or a path.
func (u *User) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	box := u.cluster.sandbox
	path, err := u.cluster.Path(ctx, program)
	cmd := box.command(ctx, path, args...)
	if err != nil {
		cmd.Err = err
	}
	cmd.Env = append(cmd.Env, "KUBECONFIG="+u.Kubeconfig, "KUBECACHEDIR="+box.path("kube-cache"), "KUBERC=off")
	return cmd
}

// Run runs a command to its end.
func Run(cmd *exec.Cmd) Result {
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		return Result{Stdout: stdout.String(), Stderr: stderr.String() + err.Error(), ExitCode: -1}
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: cmd.ProcessState.ExitCode()}
}

// Path is the file of kubectl, helm, helm4 or nodegate, fetched or built if need be.
func (c *Cluster) Path(ctx context.Context, program string) (string, error) {
	switch program {
	case "kubectl":
		return kubectl.Path("kubectl"), nil
	case "helm":
		return programs.Helm3.Path("helm"), nil
	case "helm4":
		return programs.Helm4.Path("helm"), programs.Fetch(ctx, os.Stderr, programs.Helm4)
	case "nodegate":
		return c.binary()
	default:
		return program, nil
	}
}

func (c *Cluster) build(ctx context.Context, given string) (string, error) {
	if given != "" {
		return filepath.Abs(given)
	}
	binary := c.sandbox.path("nodegate")
	// Linking without debug information takes half the time; stack traces keep their lines.
	// Unlike go build, go run caches what it links, so only the first suite waits for that.
	args := []string{"run", "-C", c.Root, "-ldflags=-s -w", "-exec", "cp"}
	// With the suite's own flags, the server shares its race detector and its compiled packages.
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "-race" || setting.Key == "-gcflags" {
				args = append(args, setting.Key+"="+setting.Value)
			}
		}
	}
	if err := Run(c.sandbox.command(ctx, "go", append(args, "./cmd/nodegate", binary)...)).Err(); err != nil {
		return "", fmt.Errorf("building nodegate: %w", err)
	}
	return binary, nil
}
