package main

import "context"

func (d *demo) badPatch(ctx context.Context) {
	d.heading("4. Did it hurt? A bad patch stops after one node")
	d.say("Now somebody patches the nodes by hand. %s comes back Ready, but the patch has lost its device.", target)
	d.await(ctx, tryCordon+target, admitted)
	d.must(ctx, "nodegate drain "+target+" --timeout=60s")
	d.must(ctx, "kubectl label node "+target+" "+device+"-")
	d.must(ctx, "kubectl uncordon "+target)
	// The next drain is of shop's node, so that it has a pod to evict.
	next := d.readyPod(ctx, "shop").Spec.NodeName
	d.await(ctx, tryCordon+next, "zigbee has 0 of 1")
	d.claim(hasAll(d.refusedDrain(ctx, next), "recovered is closed", "zigbee") && len(d.cordoned(ctx)) == 0,
		"The next node stays in service, and nobody had to write an alert rule.")

	d.say("The device is mended.")
	d.must(ctx, "kubectl label node "+target+" "+device+"=true")
	d.await(ctx, tryCordon+next, admitted)
	d.claim(d.readyPod(ctx, "zigbee").Spec.NodeName == target, "zigbee is back, and the gate has opened by itself.")
	d.await(ctx, "nodegate history --summary", "recovered")
	d.claim(hasAll(d.show(ctx, "nodegate history --summary").Stdout, "alerts", "recovered"), "Both refusals are on record.")
}
