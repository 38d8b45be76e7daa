# How kwok plays a kubelet. Of the stages that match an object, it picks one at random.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: node-joins}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      # Only once, so that a test's changes to a node stay.
      - {key: '.status.conditions[]? | select(.type == "Ready") | .status', operator: DoesNotExist}
  next:
    statusTemplate: |
      conditions:
      - {type: Ready, status: "True", reason: KubeletReady, lastHeartbeatTime: {{ Now | Quote }}, lastTransitionTime: {{ Now | Quote }} }
      {{ if not .status.addresses }}
      addresses: [{type: InternalIP, address: 198.19.0.1}]
      {{ end }}
      {{ if not .status.allocatable }}
      allocatable: {cpu: "64", memory: 256Gi, pods: "1000"}
      capacity: {cpu: "64", memory: 256Gi, pods: "1000"}
      {{ end }}
      nodeInfo:
        kubeletVersion: {{ or .status.nodeInfo.kubeletVersion "$VERSION" }}
        bootID: {{ or .status.nodeInfo.bootID .metadata.uid | Quote }}
        operatingSystem: {{ or .status.nodeInfo.operatingSystem "linux" }}
        architecture: {{ or .status.nodeInfo.architecture "amd64" }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-starts}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: .status.phase, operator: In, values: [Pending]}
      - {key: '.metadata.annotations["test.nodegate.dev/node-down"]', operator: DoesNotExist}
  next:
    statusTemplate: |
      {{ $ready := "True" }}
      {{ range $key, $_ := .metadata.annotations }}
      {{ if eq $key "test.nodegate.dev/ready-after" "test.nodegate.dev/never-ready" }}{{ $ready = "False" }}{{ end }}
      {{ end }}
      phase: Running
      startTime: {{ Now | Quote }}
      podIP: {{ index (PodIPsWith .spec.nodeName false .metadata.uid .metadata.name .metadata.namespace) 0 | Quote }}
      conditions:
      - {type: Initialized, status: "True", lastTransitionTime: {{ Now | Quote }} }
      - {type: Ready, status: "{{ $ready }}", lastTransitionTime: {{ Now | Quote }} }
      containerStatuses:
      {{ range .spec.containers }}
      - {name: {{ .name | Quote }}, image: {{ .image | Quote }}, ready: {{ eq $ready "True" }}, state: {running: {startedAt: {{ Now | Quote }} } } }
      {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-turns-ready}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: .status.phase, operator: In, values: [Running]}
      - {key: '.status.conditions[]? | select(.type == "Ready") | .status', operator: In, values: ["False"]}
      - {key: '.metadata.annotations | .["test.nodegate.dev/never-ready"] // .["test.nodegate.dev/node-down"]', operator: DoesNotExist}
  delay:
    durationMilliseconds: 0
    durationFrom: {expressionFrom: '.metadata.annotations["test.nodegate.dev/ready-after"]'}
  next:
    statusTemplate: |
      conditions:
      - {type: Ready, status: "True", lastTransitionTime: {{ Now | Quote }} }
      containerStatuses:
      {{ $restarts := 0 }}{{ with .metadata.annotations }}{{ $restarts = or (index . "test.nodegate.dev/restarts") 0 }}{{ end }}
      {{ range .spec.containers }}
      - {name: {{ .name | Quote }}, image: {{ .image | Quote }}, restartCount: {{ $restarts }}, ready: true, state: {running: {startedAt: {{ Now | Quote }} } } }
      {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-turns-unready}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: '.status.conditions[]? | select(.type == "Ready") | .status', operator: In, values: ["True"]}
      - {key: '.metadata.annotations | .["test.nodegate.dev/never-ready"] // .["test.nodegate.dev/node-down"]', operator: Exists}
  next:
    statusTemplate: |
      conditions:
      - {type: Ready, status: "False", lastTransitionTime: {{ Now | Quote }} }
      containerStatuses:
      {{ $restarts := 0 }}{{ with .metadata.annotations }}{{ $restarts = or (index . "test.nodegate.dev/restarts") 0 }}{{ end }}
      {{ range .spec.containers }}
      - {name: {{ .name | Quote }}, image: {{ .image | Quote }}, restartCount: {{ $restarts }}, ready: false, state: {running: {startedAt: {{ Now | Quote }} } } }
      {{ end }}
---
# This may match together with one of the two above. Each writes the count, so their order does not matter.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: containers-restart}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: '.metadata.annotations["test.nodegate.dev/node-down"]', operator: DoesNotExist}
      - {key: '.metadata.annotations["test.nodegate.dev/restarts"] as $n | .status.containerStatuses[]? | select($n and $n != (.restartCount | tostring)) | .name', operator: Exists}
  next:
    statusTemplate: |
      {{ $restarts := index .metadata.annotations "test.nodegate.dev/restarts" }}
      containerStatuses:
      {{ range .status.containerStatuses }}
      - {name: {{ .name | Quote }}, image: {{ .image | Quote }}, restartCount: {{ $restarts }}, ready: {{ .ready }}, state: {running: {startedAt: {{ Now | Quote }} } } }
      {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: job-pod-succeeds}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: '.metadata.ownerReferences[]?.kind', operator: In, values: [Job]}
      - {key: '.status.conditions[]? | select(.type == "Ready") | .status', operator: In, values: ["True"]}
      - {key: '.metadata.labels["nodegate.dev/step"]', operator: DoesNotExist}
      - {key: '.metadata.annotations | .["test.nodegate.dev/never-ends"] // .["test.nodegate.dev/never-ready"] // .["test.nodegate.dev/node-down"]', operator: DoesNotExist}
  next:
    statusTemplate: |
      phase: Succeeded
      conditions:
      - {type: Ready, status: "False", reason: PodCompleted, lastTransitionTime: {{ Now | Quote }} }
      containerStatuses:
      {{ range .spec.containers }}
      - {name: {{ .name | Quote }}, image: {{ .image | Quote }}, ready: false, state: {terminated: {exitCode: 0, reason: Completed, finishedAt: {{ Now | Quote }} } } }
      {{ end }}
---
# A Job with a failure policy waits for its deleted pod to reach a final phase.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: job-pod-is-killed}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: Exists}
      - {key: '.metadata.annotations["test.nodegate.dev/node-down"]', operator: DoesNotExist}
      - {key: 'select(.status.phase == "Running" or .status.phase == "Pending") | .metadata.ownerReferences[]?.kind', operator: In, values: [Job]}
  next:
    statusTemplate: |
      phase: Failed
      conditions:
      - {type: Ready, status: "False", reason: PodFailed, lastTransitionTime: {{ Now | Quote }} }
      containerStatuses:
      {{ range .spec.containers }}
      - {name: {{ .name | Quote }}, image: {{ .image | Quote }}, ready: false, state: {terminated: {exitCode: 143, reason: Error, finishedAt: {{ Now | Quote }} } } }
      {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-goes}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: Exists}
      - {key: '.metadata.annotations["test.nodegate.dev/node-down"]', operator: DoesNotExist}
      - {key: 'select(.status.phase == "Running" or .status.phase == "Pending") | .metadata.ownerReferences[]?.kind', operator: NotIn, values: [Job]}
  delay:
    durationMilliseconds: 0
    durationFrom: {expressionFrom: '.metadata.annotations["test.nodegate.dev/terminate-after"]'}
  next:
    delete: true
