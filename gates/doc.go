// Package gates decides whether a Kubernetes node may be taken out of service.
//
// [Parse] reads a [Policy]. A [Collector] watches what the policy's gates look
// at and summarizes it in a [Snapshot]. [Decide], a pure function of those two, a
// [Request] and the time, gives the [Verdict].
//
// A gate is open, closed or unknown. Missing or stale data, a denied read and
// an empty selection are unknown, and unknown holds maintenance as closed does.
//
// A decision takes no lock. Package slots stores what was admitted, which makes
// a [Budget] exact among several programs.
package gates
