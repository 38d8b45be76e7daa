package kube

import "time"

// BatchPause is how long a loop that reads every node rests between two passes: half a second at 5,000 nodes.
// Changes that come meanwhile share the next pass, so that a larger cluster costs no more CPU in a second.
func BatchPause(nodes int) time.Duration { return time.Duration(nodes) * 100 * time.Microsecond }

// WritePause is how long a loop rests that writes what has become of the nodes in maintenance. With 40 of them
// changes come 40 times as often as with one, so it rests that much longer, and they share its writes.
func WritePause(inMaintenance int) time.Duration {
	return min(time.Duration(inMaintenance)*25*time.Millisecond, time.Second)
}
