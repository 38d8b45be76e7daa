# Settings for runs in the lab: nodegate upgrade --to v1.34.3 -f test/lab/run.yaml
rebootDelay: 5s
# The nodes are containers, and there is no CoreDNS.
kubeadm:
  applyFlags: ["--ignore-preflight-errors=SystemVerification,CoreDNSUnsupportedPlugins,CoreDNSMigration"]
  nodeFlags: ["--ignore-preflight-errors=SystemVerification,CoreDNSUnsupportedPlugins,CoreDNSMigration"]
