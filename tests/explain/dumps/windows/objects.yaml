# The windows-instances ConfigMap was deleted, and the Node stays.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata:
    name: win-1
    labels:
      kubernetes.io/os: windows
      windowsmachineconfig.openshift.io/byoh: "true"
  status:
    addresses:
    - {type: InternalIP, address: 10.0.0.5}
    - {type: ExternalIP, address: 203.0.113.40}
    - {type: Hostname, address: win-1}
    conditions:
    - {type: Ready, status: "True", lastHeartbeatTime: "2030-01-01T11:59:00Z"}
- apiVersion: v1
  kind: ConfigMap
  metadata: {name: kube-root-ca.crt, namespace: openshift-windows-machine-config-operator}
- apiVersion: v1
  kind: Pod
  metadata: {name: windows-machine-config-operator-7d5b8c6f94-m6r2t, namespace: openshift-windows-machine-config-operator}
  status:
    phase: Running
    conditions:
    - {type: Ready, status: "True"}
