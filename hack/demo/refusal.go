package main

import (
	"context"
	"strings"
)

const (
	alert     = "CephDegraded"
	tryCordon = "kubectl cordon --dry-run=server "
	admitted  = "cordoned (server dry run)"
)

func (d *demo) fire(ctx context.Context) {
	d.do(func() error { return d.Prometheus.Fire(ctx, alert, map[string]string{"severity": "critical"}) })
	d.await(ctx, tryCordon+"worker-3", alert)
}

func (d *demo) refusal(ctx context.Context) {
	d.heading("1. May it start? An alert stops kubectl drain")
	d.say("%s fires in Prometheus. Left alone, kubectl would ignore a refused cordon and evict anyway.", alert)
	d.fire(ctx)
	zigbee := d.readyPod(ctx, "zigbee")
	d.claim(hasAll(d.refusedDrain(ctx, target), alert, "nodegate override"), "The drain failed, and the message names the alert and the way round.")
	d.claim(d.readyPod(ctx, "zigbee").UID == zigbee.UID, "No pod was evicted.")

	d.say("The alert ends.")
	d.do(func() error { return d.Prometheus.Resolve(ctx, alert) })
	d.await(ctx, "nodegate check "+target, "all gates are open")
	d.claim(d.show(ctx, "nodegate check "+target).ExitCode == 0, "Every gate is open.")
}

// refusedDrain shows and returns the first thing that kubectl complains of. It is empty if the drain went through.
func (d *demo) refusedDrain(ctx context.Context, node string) string {
	line := "kubectl drain " + node + " --ignore-daemonsets --timeout=30s"
	drain := d.run(ctx, line)
	refusal, _, _ := strings.Cut(drain.Stderr, "\n")
	d.print("\n  $ ", "", line)
	d.quote(refusal)
	if drain.ExitCode == 0 {
		return ""
	}
	return refusal
}
