package hosttest

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/host/system"
	"github.com/nodegate/nodegate/internal/host/unit"
)

// Main is a TestMain for tests that copy the test binary to a simulated node. Run
// from there, the copy acts as "nodegate host", with that node as its root.
func Main(m *testing.M, do unit.Doer) {
	root, onNode := strings.CutSuffix(os.Args[0], host.Binary)
	if !onNode || root == "" {
		os.Exit(m.Run())
	}
	machine := system.Machine{Root: root, Log: os.Stderr, Sleep: hurry}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	var err error
	if os.Args[2] == "work" {
		err = unit.Work(ctx, machine, os.Args[3], do)
	} else {
		err = unit.Attach(ctx, machine, os.Stdin, os.Stdout)
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
