apiVersion: v2
name: nodegate
description: Gates node cordons, drains, reboots and kubeadm upgrades on the health of the cluster
type: application
version: 0.2.0
appVersion: 0.2.0
# The webhooks rely on matchConditions to keep ordinary requests away from nodegate.
kubeVersion: ">=1.30.0-0"
keywords: [admission-webhook, drain, kubeadm, reboot, upgrade]
