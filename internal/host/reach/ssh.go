package reach

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"golang.org/x/crypto/ssh"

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
