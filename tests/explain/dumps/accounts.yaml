# A Node's VM is in another account than the control plane, whose cloud controller deletes the Node at each restart.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata: {name: ip-10-0-0-5.ec2.internal}
  status:
    conditions:
    - {type: Ready, status: "True", lastHeartbeatTime: "2030-01-01T11:59:00Z"}
- apiVersion: v1
  kind: Event
  metadata: {name: ip-10-8-0-7.ec2.internal.1, namespace: default}
  involvedObject: {kind: Node, name: ip-10-8-0-7.ec2.internal}
  type: Normal
  reason: DeletingNode
  message: Deleting node ip-10-8-0-7.ec2.internal because it does not exist in the cloud provider
  source: {component: cloud-node-lifecycle-controller}
  count: 1
  lastTimestamp: "2030-01-01T11:40:05Z"
- apiVersion: v1
  kind: Event
  metadata: {name: ip-10-8-0-7.ec2.internal.2, namespace: default}
  involvedObject: {kind: Node, name: ip-10-8-0-7.ec2.internal}
  type: Normal
  reason: NodeHasSufficientMemory
  message: "Node ip-10-8-0-7.ec2.internal status is now: NodeHasSufficientMemory"
  source: {component: kubelet, host: ip-10-8-0-7.ec2.internal}
  lastTimestamp: "2030-01-01T11:40:12Z"
# This one's VM was scaled away, and nothing has been heard of it since.
- apiVersion: v1
  kind: Event
  metadata: {name: ip-10-0-3-9.ec2.internal.1, namespace: default}
  involvedObject: {kind: Node, name: ip-10-0-3-9.ec2.internal}
  type: Normal
  reason: DeletingNode
  message: Deleting node ip-10-0-3-9.ec2.internal because it does not exist in the cloud provider
  source: {component: cloud-node-lifecycle-controller}
  lastTimestamp: "2030-01-01T11:10:00Z"
