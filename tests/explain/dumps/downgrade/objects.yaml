# A downgrade drops a Deployment's first container, and the older release's version operator panics on that.
apiVersion: v1
kind: List
items:
- apiVersion: config.openshift.io/v1
  kind: ClusterVersion
  metadata: {name: version, generation: 3}
  spec: {clusterID: 6f1d3c1e-0000-4000-8000-000000000003}
  status:
    observedGeneration: 3
    conditions:
    - {type: Failing, status: "False"}
    - {type: Progressing, status: "True", message: "Working towards 4.2.0: 13% complete", lastTransitionTime: "2030-01-01T10:00:00Z"}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: cluster-version-operator, namespace: openshift-cluster-version}
  spec: {replicas: 1}
  status: {replicas: 1}
- apiVersion: v1
  kind: Pod
  metadata:
    name: cluster-version-operator-64d9b7c8f5-z7c4k
    namespace: openshift-cluster-version
    labels: {pod-template-hash: 64d9b7c8f5}
    ownerReferences:
    - {apiVersion: apps/v1, kind: ReplicaSet, name: cluster-version-operator-64d9b7c8f5}
  spec: {nodeName: master-0}
  status:
    phase: Running
    containerStatuses:
    - name: cluster-version-operator
      ready: false
      restartCount: 23
      state:
        waiting: {reason: CrashLoopBackOff}
      lastState:
        terminated: {exitCode: 2, reason: Error, finishedAt: "2030-01-01T11:58:00Z"}
