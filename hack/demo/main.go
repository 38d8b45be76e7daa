// Command demo shows nodegate's main job on a local cluster. It checks each
// claim before it prints it, and exits with 1 at the first that does not hold.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nodegate/nodegate/test/cluster"
)

const (
	oldVersion = "v1.33.4"
	target     = "worker-1"
)

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "\nerror:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	started := time.Now()
	c, err := cluster.Start(ctx, cluster.Options{Nodes: cluster.Nodes(1, 3, oldVersion), Prometheus: true})
	if err != nil {
		return err
	}
	d := &demo{Cluster: c}
	for _, chapter := range []func(context.Context){d.install, d.alertStopsDrain, d.otherGates, d.jobsAreSteered, d.upgrade} {
		chapter(ctx)
	}
	if err := errors.Join(d.err, c.Stop()); err != nil {
		return err
	}
	d.say("All of that held, in %s. To try it yourself: make cluster-up", time.Since(started).Round(time.Second))
	return nil
}
