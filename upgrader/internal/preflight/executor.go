package preflight

// ExecutorCheck finds that the executor cannot reach a node's host.
const ExecutorCheck = "executor"
