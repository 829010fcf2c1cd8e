# `make docs` makes this from `boatswain install --print`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: clusternetworks.network.openshift.io
spec:
  group: network.openshift.io
  names:
    kind: ClusterNetwork
    plural: clusternetworks
    singular: clusternetwork
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .clusterNetworks[0].CIDR
      name: Cluster Network
      type: string
    - jsonPath: .serviceNetwork
      name: Service Network
      type: string
    - jsonPath: .pluginName
      name: Plugin Name
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: The ranges that Nodes' subnets are cut from. Only the one named default counts.
        properties:
          clusterNetworks:
            description: The ranges, in the order in which they fill.
            items:
              properties:
                CIDR:
                  description: The range.
                  pattern: ^([0-9]{1,3}\.){3}[0-9]{1,3}/[0-9]{1,2}$
                  type: string
                hostSubnetLength:
                  description: "The host bits of each subnet: 9 yields a /23."
                  maximum: 30.0
                  minimum: 2.0
                  type: integer
              required:
              - CIDR
              - hostSubnetLength
              type: object
            type: array
          hostsubnetlength:
            description: The host bits that go with network.
            maximum: 30.0
            minimum: 2.0
            type: integer
          mtu:
            description: The MTU of the plugin's overlay.
            maximum: 65536.0
            minimum: 576.0
            type: integer
          network:
            description: The first range again, or the only one if there is no list.
            pattern: ^([0-9]{1,3}\.){3}[0-9]{1,3}/[0-9]{1,2}$
            type: string
          pluginName:
            description: The network plugin.
            type: string
          serviceNetwork:
            description: The range of Services' addresses.
            pattern: ^([0-9]{1,3}\.){3}[0-9]{1,3}/[0-9]{1,2}$
            type: string
          vxlanPort:
            description: The plugin's VXLAN port; 4789 when absent.
            maximum: 65535.0
            minimum: 1.0
            type: integer
        required:
        - serviceNetwork
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: hostsubnets.network.openshift.io
spec:
  group: network.openshift.io
  names:
    kind: HostSubnet
    plural: hostsubnets
    singular: hostsubnet
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .host
      name: Host
      type: string
    - jsonPath: .hostIP
      name: Host IP
      type: string
    - jsonPath: .subnet
      name: Subnet
      type: string
    - jsonPath: .egressCIDRs
      name: Egress CIDRs
      type: string
    - jsonPath: .egressIPs
      name: Egress IPs
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: The subnet of one host's pods. It has the name of the Node, if there is one.
        properties:
          egressCIDRs:
            description: The ranges that the plugin may take them from.
            items:
              description: A range.
              pattern: ^([0-9]{1,3}\.){3}[0-9]{1,3}/[0-9]{1,2}$
              type: string
            type: array
          egressIPs:
            description: The egress addresses that the plugin puts on this host.
            items:
              description: An address.
              pattern: ^([0-9]{1,3}\.){3}[0-9]{1,3}$
              type: string
            type: array
          host:
            description: The object's name again.
            type: string
          hostIP:
            description: The address at which other hosts reach this one.
            pattern: ^([0-9]{1,3}\.){3}[0-9]{1,3}$
            type: string
          subnet:
            description: >-
              The range of its pods. Leave it out under the annotation
              pod.network.openshift.io/assign-subnet.
            pattern: ^(([0-9]{1,3}\.){3}[0-9]{1,3}/[0-9]{1,2})?$
            type: string
        required:
        - host
        - hostIP
        type: object
    served: true
    storage: true
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: boatswain
rules:
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - ""
  resources:
  - nodes/status
  verbs:
  - patch
- apiGroups:
  - apps
  resourceNames:
  - sdn-controller
  resources:
  - daemonsets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - openshift-network-controller
  resources:
  - leases
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - network.openshift.io
  resources:
  - clusternetworks
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - network.openshift.io
  resources:
  - hostsubnets
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: boatswain
  namespace: boatswain-system
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - create
- apiGroups:
  - ""
  resourceNames:
  - disruption-budget
  resources:
  - configmaps
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resourceNames:
  - subnet-claims
  resources:
  - configmaps
  verbs:
  - get
  - list
  - watch
  - update
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - boatswain
  resources:
  - leases
  verbs:
  - get
  - list
  - watch
  - update
