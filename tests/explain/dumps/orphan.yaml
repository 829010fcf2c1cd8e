# A VM was terminated in the cloud's console. The machine API launched a second for the same Machine, whose CSRs
# stay pending, and the Machine cannot be deleted.
apiVersion: v1
kind: List
items:
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    name: shop-worker-a-x7k2p
    namespace: openshift-machine-api
    creationTimestamp: "2030-01-01T06:00:00Z"
    deletionTimestamp: "2030-01-01T11:20:00Z"
    finalizers: [machine.machine.openshift.io]
  spec:
    providerID: aws:///us-east-1a/i-0bbbbbbbbbbbbbbbb
    providerSpec:
      value: {kind: AWSMachineProviderConfig, instanceType: m5.large}
  status:
    addresses:
    - {type: InternalIP, address: 10.0.1.22}
    - {type: InternalDNS, address: ip-10-0-1-22.ec2.internal}
    nodeRef: {kind: Node, name: ip-10-0-1-11.ec2.internal, uid: 6f1d3c1e-0000-4000-8000-000000000001}
    providerStatus: {instanceId: i-0bbbbbbbbbbbbbbbb, instanceState: running}
- apiVersion: v1
  kind: Node
  metadata:
    name: ip-10-0-1-11.ec2.internal
    uid: 6f1d3c1e-0000-4000-8000-000000000001
    annotations:
      machine.openshift.io/machine: openshift-machine-api/shop-worker-a-x7k2p
  spec:
    providerID: aws:///us-east-1a/i-0aaaaaaaaaaaaaaaa
    unschedulable: true
  status:
    conditions:
    - type: Ready
      status: Unknown
      reason: NodeStatusUnknown
      message: Kubelet stopped posting node status.
      lastHeartbeatTime: "2030-01-01T11:00:00Z"
      lastTransitionTime: "2030-01-01T11:00:50Z"
- apiVersion: v1
  kind: Pod
  metadata:
    name: router-default-6b8d7c5f49-h4n2x
    namespace: openshift-ingress
    deletionTimestamp: "2030-01-01T11:21:00Z"
  spec:
    nodeName: ip-10-0-1-11.ec2.internal
  status:
    phase: Running
- apiVersion: certificates.k8s.io/v1
  kind: CertificateSigningRequest
  metadata:
    name: csr-1
    creationTimestamp: "2030-01-01T11:05:00Z"
  spec:
    signerName: kubernetes.io/kube-apiserver-client-kubelet
    username: system:serviceaccount:openshift-machine-config-operator:node-bootstrapper
    groups: [system:serviceaccounts, system:serviceaccounts:openshift-machine-config-operator, system:authenticated]
    usages: [digital signature, client auth]
    request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlJQkFUQ0JxUUlCQURCSE1SVXdFd1lEVlFRS0RBeHplWE4wWlcwNmJtOWtaWE14TGpBc0JnTlZCQU1NSlhONQpjM1JsYlRwdWIyUmxPbWx3TFRFd0xUQXRNUzB5TWk1bFl6SXVhVzUwWlhKdVlXd3dXVEFUQmdjcWhrak9QUUlCCkJnZ3Foa2pPUFFNQkJ3TkNBQVNEekRSOFB5REE2SWJmbE5PVGx6YWdycGxFZkM4Ry8waWFpT2JXTmNvd2pGNmQKRlA5allaTTUxY0JlczJSOWg3ZUFlRytiNFlHMVdBelVpSWVWVkw3NG9BQXdDZ1lJS29aSXpqMEVBd0lEUndBdwpSQUlmZEJ1akVJOGZiOHNDWUphQ21tSDN5T1M0UmVRVldIY0xMSHRLN1VwV3l3SWhBSSs5L0dxd1YrUE5OS09vCkJ6N29yVVZRUUg2LzV3aEhEVjhqRS9aNEt4UE4KLS0tLS1FTkQgQ0VSVElGSUNBVEUgUkVRVUVTVC0tLS0tCg==
  status: {}
- apiVersion: certificates.k8s.io/v1
  kind: CertificateSigningRequest
  metadata:
    name: csr-2
    creationTimestamp: "2030-01-01T11:50:00Z"
  spec:
    signerName: kubernetes.io/kube-apiserver-client-kubelet
    username: system:serviceaccount:openshift-machine-config-operator:node-bootstrapper
    groups: [system:serviceaccounts, system:serviceaccounts:openshift-machine-config-operator, system:authenticated]
    usages: [digital signature, client auth]
    request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlJQkFqQ0JxUUlCQURCSE1SVXdFd1lEVlFRS0RBeHplWE4wWlcwNmJtOWtaWE14TGpBc0JnTlZCQU1NSlhONQpjM1JsYlRwdWIyUmxPbWx3TFRFd0xUQXRNUzB5TWk1bFl6SXVhVzUwWlhKdVlXd3dXVEFUQmdjcWhrak9QUUlCCkJnZ3Foa2pPUFFNQkJ3TkNBQVJEK29xa1FkcDlYRTgwdE5vcjBZMHpPVDlkZFBPanh1UlhQL2VhcVdiN2wyZloKNlFTN3NobHVpdHh3T3o0NTBsbG1HcFl6SGdMci9QZk1ERk9FazAvam9BQXdDZ1lJS29aSXpqMEVBd0lEU0FBdwpSUUlnRmNTVlVRMnJNOTBTNlRldEhReG1UdjdRNG94SDgzcTROUXpzZXRWT1lqOENJUUQ5czE5K1R2VjV4MnJQCi9vWGpHbzhZdW5zVVNJc2NzdkpnUjA2OEdzYlF3Zz09Ci0tLS0tRU5EIENFUlRJRklDQVRFIFJFUVVFU1QtLS0tLQo=
  status: {}
