# A run in mid-node, as a release without status.required and status.active[].boot stored it. Never update this.
status:
  active:
    - bootID: $BOOT_ID
      committed: true
      daemonSets: [$NAMESPACE/network]
      fromVersion: v1.33.4
      message: Job $JOB is running
      name: worker-1
      pool: other-workers
      reboot: true
      role: worker
      step: {attempt: 20, job: $JOB, name: $STEP, since: "$NOW"}
      uid: $NODE_UID
      upgrade: true
  attempts: 20
  done: "$DONE"
  lastPool: control-plane
  lastProgressTime: "$NOW"
  message: "worker-1: Job $JOB is running"
  observedGeneration: 1
  phase: Running
  plan:
    complete: true
    from: v1.33.4
    hops: [v1.34.3]
    leastTime: 0s
    nodeCount: 3
    nodes:
      - {does: reboot, name: cp-1}
      - {does: "upgrade Job, reboot", name: worker-1}
      - {does: "upgrade Job, reboot", name: worker-2}
  progress: 1/3
  reason: Rebooting
  since: "$NOW"
  startTime: "$NOW"
  step: {attempt: 14, name: pool/other-workers, since: "$NOW"}
