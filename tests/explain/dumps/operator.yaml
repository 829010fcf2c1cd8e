# The Operator Lifecycle Manager says only that it waits. The operator's image cannot be pulled.
apiVersion: v1
kind: List
items:
- apiVersion: operators.coreos.com/v1alpha1
  kind: Subscription
  metadata: {name: balancer, namespace: balancer}
  spec: {name: balancer, channel: stable, source: main, sourceNamespace: openshift-marketplace}
  status: {state: AtLatestKnown, currentCSV: balancer.v1.2.0, installedCSV: balancer.v1.2.0}
- apiVersion: operators.coreos.com/v1alpha1
  kind: ClusterServiceVersion
  metadata: {name: balancer.v1.2.0, namespace: balancer}
  spec:
    displayName: Balancer
    install:
      strategy: deployment
      spec:
        deployments:
        - {name: balancer-manager, spec: {}}
  status:
    phase: Installing
    reason: InstallWaiting
    message: 'installing: waiting for deployment balancer-manager to become ready'
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: balancer-manager, namespace: balancer}
  spec: {replicas: 1}
  status: {replicas: 1, unavailableReplicas: 1}
- apiVersion: v1
  kind: Pod
  metadata:
    name: balancer-manager-58c4d7f9b6-p2v8s
    namespace: balancer
    labels: {pod-template-hash: 58c4d7f9b6}
    ownerReferences:
    - {apiVersion: apps/v1, kind: ReplicaSet, name: balancer-manager-58c4d7f9b6}
  spec:
    nodeName: worker-1
    containers:
    - {name: manager, image: "registry.example/balancer:1.2.0"}
  status:
    phase: Pending
    containerStatuses:
    - name: manager
      ready: false
      state:
        waiting: {reason: ImagePullBackOff, message: 'Back-off pulling image "registry.example/balancer:1.2.0"'}
- apiVersion: v1
  kind: Event
  metadata: {name: balancer-manager-58c4d7f9b6-p2v8s.1, namespace: balancer}
  involvedObject: {kind: Pod, namespace: balancer, name: balancer-manager-58c4d7f9b6-p2v8s}
  type: Warning
  reason: Failed
  message: 'Failed to pull image "registry.example/balancer:1.2.0": unauthorized: access to the requested resource is not authorized'
  lastTimestamp: "2030-01-01T11:58:00Z"
