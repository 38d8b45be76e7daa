package kube

import "time"

// BatchPause is how long a loop that reads every node rests between two passes. Changes that come meanwhile share the
// next pass, so a large cluster costs no more CPU in a second, and many nodes in maintenance cause no more writes.
func BatchPause(nodes, inMaintenance int) time.Duration {
	const forNode, forNodeInMaintenance, longest = 100 * time.Microsecond, 25 * time.Millisecond, 2 * time.Second
	return min(time.Duration(nodes)*forNode+time.Duration(inMaintenance)*forNodeInMaintenance, longest)
}
