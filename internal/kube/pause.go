package kube

import "time"

// BatchPause is how long a loop that reads every node rests between two passes: half a second at 5,000 nodes.
// Changes that come meanwhile share the next pass, so that a larger cluster costs no more CPU in a second.
func BatchPause(nodes int) time.Duration { return time.Duration(nodes) * 100 * time.Microsecond }
