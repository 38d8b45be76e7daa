# The slot of the run in stored-status.yaml. Never update this.
data:
  slots.json: >-
    {"slots":{"worker-1":{"cleared":true,"nodeUID":"$NODE_UID","since":"$NOW",
    "user":"system:serviceaccount:nodegate:nodegate","claims":[{"kind":"run","id":"$RUN","at":"$NOW"}]}}}
