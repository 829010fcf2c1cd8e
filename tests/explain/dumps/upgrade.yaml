# An upgrade waits on the router, whose pod has no Node, since a new Machine's kubelet asks for another name.
apiVersion: config.openshift.io/v1
kind: ClusterVersion
metadata: {name: version, generation: 4}
spec: {clusterID: 6f1d3c1e-0000-4000-8000-000000000002}
status:
  observedGeneration: 4
  history:
  - {state: Partial, version: 4.19.2, image: "registry.example/release:4.19.2", startedTime: "2030-01-01T10:00:00Z"}
  - {state: Completed, version: 4.18.9, image: "registry.example/release:4.18.9", startedTime: "2029-11-01T10:00:00Z"}
  conditions:
  - type: Progressing
    status: "True"
    message: "Working towards 4.19.2: 702 of 900 done (78% complete), waiting on ingress"
    lastTransitionTime: "2030-01-01T10:00:00Z"
---
apiVersion: config.openshift.io/v1
kind: ClusterOperator
metadata: {name: ingress}
status:
  conditions:
  - {type: Available, status: "True"}
  - {type: Progressing, status: "True", message: "ingresscontroller default is progressing: 1 of 2 updated replicas are available"}
  relatedObjects:
  - {group: "", resource: namespaces, name: openshift-ingress}
---
apiVersion: config.openshift.io/v1
kind: ClusterOperator
metadata: {name: dns}
status:
  conditions:
  - {type: Available, status: "True"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: router-default, namespace: openshift-ingress}
spec: {replicas: 2}
status: {replicas: 2, readyReplicas: 1}
---
apiVersion: v1
kind: Pod
metadata:
  name: router-default-6b8d7c5f49-h4n2x
  namespace: openshift-ingress
  labels: {pod-template-hash: 6b8d7c5f49}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: router-default-6b8d7c5f49}
spec:
  nodeSelector: {kubernetes.io/os: linux, node-role.kubernetes.io/worker: ""}
status:
  phase: Pending
  conditions:
  - type: PodScheduled
    status: "False"
    reason: Unschedulable
    message: "0/4 nodes are available: 1 node(s) didn't have free ports for the requested pod ports, 3 node(s) didn't match Pod's node affinity/selector."
    lastTransitionTime: "2030-01-01T11:30:00Z"
---
apiVersion: machine.openshift.io/v1beta1
kind: Machine
metadata: {name: shop-worker-b-9fq4d, namespace: openshift-machine-api, creationTimestamp: "2030-01-01T11:00:00Z"}
spec:
  providerID: aws:///us-east-1b/i-0cccccccccccccccc
  providerSpec:
    value: {kind: AWSMachineProviderConfig}
status:
  phase: Provisioned
  addresses:
  - {type: InternalIP, address: 10.0.2.33}
  - {type: InternalDNS, address: ip-10-0-2-33.ec2.internal}
---
apiVersion: certificates.k8s.io/v1
kind: CertificateSigningRequest
metadata: {name: csr-7xw2m, creationTimestamp: "2030-01-01T11:04:00Z"}
spec:
  signerName: kubernetes.io/kube-apiserver-client-kubelet
  username: system:serviceaccount:openshift-machine-config-operator:node-bootstrapper
  groups: [system:serviceaccounts, system:serviceaccounts:openshift-machine-config-operator, system:authenticated]
  usages: [digital signature, client auth]
  request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlJQkF6Q0JxUUlCQURCSE1SVXdFd1lEVlFRS0RBeHplWE4wWlcwNmJtOWtaWE14TGpBc0JnTlZCQU1NSlhONQpjM1JsYlRwdWIyUmxPbWx3TFRFd0xUQXRNaTB6TXk1emFHOXdMbVY0WVcxd2JHVXdXVEFUQmdjcWhrak9QUUlCCkJnZ3Foa2pPUFFNQkJ3TkNBQVQ1R0JUamdISVJBTU1JRWdVT2UxWGdlOGtjMXl1Y1pmMzZEbzFqdXU5NjJ4L24KRWxXQUJGZnhNcS9zK1p5aHFuVDF6MTFuSnJLa0tmbGFCa1FYQnJQbG9BQXdDZ1lJS29aSXpqMEVBd0lEU1FBdwpSZ0loQVBrdndRUG14NkZ5UzlCUm5zdWlUUmtEemJMWXc5VXFXeUhqakVQUmhqdXZBaUVBK1FHSm9kNXpFaEx4CjRDNklTS1g2cDl2cEdyc0ROOFRtd1M3cjVqKy94Rmc9Ci0tLS0tRU5EIENFUlRJRklDQVRFIFJFUVVFU1QtLS0tLQo=
