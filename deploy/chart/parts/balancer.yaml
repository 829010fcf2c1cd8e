# `make docs` makes this from `boatswain install --print`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: metallbs.metallb.io
spec:
  group: metallb.io
  names:
    kind: MetalLB
    plural: metallbs
    singular: metallb
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type=="Degraded")].status
      name: Degraded
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type=="Progressing")].status
      name: Progressing
      priority: 0
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 0
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Runs the speakers. Only the one named metallb counts.
        properties:
          spec:
            properties:
              bgpBackend:
                description: "Accepted, and not used: BGP is always FRR's."
                enum:
                - ""
                - native
                - frr
                - frr-k8s
                - frr-k8s-external
                type: string
              controllerConfig:
                description: "Accepted, and not used: the allocator is a part of boatswain."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              controllerNodeSelector:
                additionalProperties:
                  type: string
                description: "Accepted, and not used: the allocator is a part of boatswain."
                type: object
              controllerTolerations:
                description: "Accepted, and not used: the allocator is a part of boatswain."
                items:
                  description: A toleration.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              frrk8sConfig:
                description: Accepted, and not used.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              image:
                description: >-
                  Accepted, and not used. The annotation boatswain.dev/speaker-image names the
                  speakers' image.
                type: string
              loadBalancerClass:
                description: The class of the Services that are served. Without one, those that have none.
                type: string
              logLevel:
                description: The speakers' level.
                enum:
                - all
                - debug
                - info
                - warn
                - error
                - none
                type: string
              nodeSelector:
                additionalProperties:
                  type: string
                description: The Nodes that run a speaker.
                type: object
              speakerConfig:
                description: >-
                  The speakers' affinity, annotations, priorityClassName, resources and
                  runtimeClassName.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              speakerTolerations:
                description: The speakers' tolerations, in place of those for the control plane.
                items:
                  description: A toleration.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            type: object
          status:
            properties:
              conditions:
                description: How it stands.
                items:
                  description: A condition.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            type: object
        required: []
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: ipaddresspools.metallb.io
spec:
  group: metallb.io
  names:
    kind: IPAddressPool
    plural: ipaddresspools
    singular: ipaddresspool
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.autoAssign
      name: Auto Assign
      priority: 0
      type: boolean
    - jsonPath: .spec.avoidBuggyIPs
      name: Avoid Buggy IPs
      priority: 0
      type: boolean
    - jsonPath: .spec.addresses
      name: Addresses
      priority: 0
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Addresses for Services of the type LoadBalancer.
        properties:
          spec:
            properties:
              addresses:
                description: CIDRs, or ranges such as 192.0.2.10-192.0.2.20.
                items:
                  maxLength: 100
                  type: string
                  x-kubernetes-validations:
                  - message: give a CIDR, or FIRST-LAST
                    rule: >-
                      isCIDR(self.trim()) || size(self.split('-')) == 2 &&
                      isIP(self.split('-')[0].trim()) && isIP(self.split('-')[1].trim())
                maxItems: 1000
                minItems: 1
                type: array
              autoAssign:
                default: true
                description: Whether Services get its addresses without asking for them.
                type: boolean
              avoidBuggyIPs:
                default: false
                description: Whether IPv4 addresses that end in .0 or .255 are passed over.
                type: boolean
              serviceAllocation:
                properties:
                  namespaceSelectors:
                    description: Selects more such namespaces. Any one selector will do.
                    items:
                      properties:
                        matchExpressions:
                          description: Rules that must all hold.
                          items:
                            properties:
                              key:
                                description: A label.
                                type: string
                              operator:
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: For In and NotIn.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must all be there.
                          type: object
                      type: object
                    type: array
                  namespaces:
                    description: Namespaces whose Services may use it.
                    items:
                      type: string
                    type: array
                  priority:
                    description: Pools with lower numbers are tried first, and 0 last.
                    format: int64
                    maximum: 4294967295.0
                    minimum: 0.0
                    type: integer
                  serviceSelectors:
                    description: Selects the Services that may use it. Any one selector will do.
                    items:
                      properties:
                        matchExpressions:
                          description: Rules that must all hold.
                          items:
                            properties:
                              key:
                                description: A label.
                                type: string
                              operator:
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: For In and NotIn.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must all be there.
                          type: object
                      type: object
                    type: array
                type: object
            required:
            - addresses
            type: object
          status:
            properties:
              assignedIPv4:
                format: int64
                type: integer
              assignedIPv6:
                format: int64
                type: integer
              availableIPv4:
                format: int64
                type: integer
              availableIPv6:
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: l2advertisements.metallb.io
spec:
  group: metallb.io
  names:
    kind: L2Advertisement
    plural: l2advertisements
    singular: l2advertisement
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.ipAddressPools
      name: IPAddressPools
      priority: 0
      type: string
    - jsonPath: .spec.ipAddressPoolSelectors
      name: IPAddressPool Selectors
      priority: 0
      type: string
    - jsonPath: .spec.interfaces
      name: Interfaces
      priority: 0
      type: string
    - jsonPath: .spec.nodeSelectors
      name: Node Selectors
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Has one Node answer ARP and NDP for each address.
        properties:
          spec:
            properties:
              interfaces:
                description: The interfaces that announce. Without any, all.
                items:
                  type: string
                type: array
              ipAddressPoolSelectors:
                description: Selects more pools. Any one selector will do.
                items:
                  properties:
                    matchExpressions:
                      description: Rules that must all hold.
                      items:
                        properties:
                          key:
                            description: A label.
                            type: string
                          operator:
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            type: string
                          values:
                            description: For In and NotIn.
                            items:
                              type: string
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: Labels that must all be there.
                      type: object
                  type: object
                type: array
              ipAddressPools:
                description: The pools that it covers. With neither names nor selectors, all.
                items:
                  type: string
                type: array
              nodeSelectors:
                description: Selects the Nodes that announce. Any one selector will do.
                items:
                  properties:
                    matchExpressions:
                      description: Rules that must all hold.
                      items:
                        properties:
                          key:
                            description: A label.
                            type: string
                          operator:
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            type: string
                          values:
                            description: For In and NotIn.
                            items:
                              type: string
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: Labels that must all be there.
                      type: object
                  type: object
                type: array
              preferredNodeSelectors:
                description: The Nodes that should announce, if they can.
                items:
                  properties:
                    preference:
                      properties:
                        matchExpressions:
                          description: Rules that must all hold.
                          items:
                            properties:
                              key:
                                description: A label.
                                type: string
                              operator:
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: For In and NotIn.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must all be there.
                          type: object
                      type: object
                    weight:
                      description: Nodes with the highest sum come first.
                      format: int64
                      maximum: 100.0
                      minimum: 1.0
                      type: integer
                  required:
                  - weight
                  - preference
                  type: object
                type: array
              serviceSelectors:
                description: Selects the Services that are announced. Any one selector will do.
                items:
                  properties:
                    matchExpressions:
                      description: Rules that must all hold.
                      items:
                        properties:
                          key:
                            description: A label.
                            type: string
                          operator:
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            type: string
                          values:
                            description: For In and NotIn.
                            items:
                              type: string
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: Labels that must all be there.
                      type: object
                  type: object
                type: array
            type: object
          status:
            properties: {}
            type: object
        required: []
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: bgpadvertisements.metallb.io
spec:
  group: metallb.io
  names:
    kind: BGPAdvertisement
    plural: bgpadvertisements
    singular: bgpadvertisement
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.ipAddressPools
      name: IPAddressPools
      priority: 0
      type: string
    - jsonPath: .spec.ipAddressPoolSelectors
      name: IPAddressPool Selectors
      priority: 0
      type: string
    - jsonPath: .spec.peers
      name: Peers
      priority: 0
      type: string
    - jsonPath: .spec.nodeSelectors
      name: Node Selectors
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Has each Node announce a route for each address.
        properties:
          spec:
            properties:
              aggregationLength:
                default: 32
                description: The prefix length of IPv4 routes.
                format: int64
                maximum: 32.0
                minimum: 1.0
                type: integer
              aggregationLengthV6:
                default: 128
                description: The prefix length of IPv6 routes.
                format: int64
                maximum: 128.0
                minimum: 1.0
                type: integer
              communities:
                description: Each A:B, large:A:B:C, or a name from a Community.
                items:
                  type: string
                type: array
              ipAddressPoolSelectors:
                description: Selects more pools. Any one selector will do.
                items:
                  properties:
                    matchExpressions:
                      description: Rules that must all hold.
                      items:
                        properties:
                          key:
                            description: A label.
                            type: string
                          operator:
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            type: string
                          values:
                            description: For In and NotIn.
                            items:
                              type: string
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: Labels that must all be there.
                      type: object
                  type: object
                type: array
              ipAddressPools:
                description: The pools that it covers. With neither names nor selectors, all.
                items:
                  type: string
                type: array
              localPref:
                description: The local preference, for peers in the same AS.
                format: int64
                maximum: 4294967295.0
                minimum: 0.0
                type: integer
              nodeSelectors:
                description: Selects the Nodes that announce. Any one selector will do.
                items:
                  properties:
                    matchExpressions:
                      description: Rules that must all hold.
                      items:
                        properties:
                          key:
                            description: A label.
                            type: string
                          operator:
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            type: string
                          values:
                            description: For In and NotIn.
                            items:
                              type: string
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: Labels that must all be there.
                      type: object
                  type: object
                type: array
              peers:
                description: The BGPPeers that are told. Without any, all.
                items:
                  type: string
                type: array
              serviceSelectors:
                description: Selects the Services that are announced. Any one selector will do.
                items:
                  properties:
                    matchExpressions:
                      description: Rules that must all hold.
                      items:
                        properties:
                          key:
                            description: A label.
                            type: string
                          operator:
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            type: string
                          values:
                            description: For In and NotIn.
                            items:
                              type: string
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: Labels that must all be there.
                      type: object
                  type: object
                type: array
            type: object
            x-kubernetes-validations:
            - message: an aggregate would also cover the Services that serviceSelectors leaves out
              rule: "!has(self.serviceSelectors) || size(self.serviceSelectors) == 0 || self.aggregationLength == 32 && self.aggregationLengthV6 == 128"
          status:
            properties: {}
            type: object
        required: []
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: bgppeers.metallb.io
spec:
  group: metallb.io
  names:
    kind: BGPPeer
    plural: bgppeers
    singular: bgppeer
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.peerAddress
      name: Address
      priority: 0
      type: string
    - jsonPath: .spec.peerASN
      name: ASN
      priority: 0
      type: string
    - jsonPath: .spec.bfdProfile
      name: BFD Profile
      priority: 0
      type: string
    - jsonPath: .spec.ebgpMultiHop
      name: Multi Hops
      priority: 0
      type: string
    - jsonPath: .status.established
      name: Established
      priority: 0
      type: string
    deprecated: true
    deprecationWarning: metallb.io/v1beta1 BGPPeer is deprecated; use v1beta2
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A router that the Nodes connect to.
        properties:
          spec:
            properties:
              bfdProfile:
                description: The BFDProfile, if BFD watches the session.
                type: string
              ebgpMultiHop:
                description: Whether a router of another AS may be several hops away.
                type: boolean
              holdTime:
                description: How long the router may be silent.
                maxLength: 32
                pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                type: string
                x-kubernetes-validations:
                - message: give 0s, or at least 3s
                  rule: duration(self) == duration('0s') || duration(self) >= duration('3s')
              keepaliveTime:
                description: How often it is sent a sign of life.
                maxLength: 32
                pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                type: string
              myASN:
                description: The Nodes' AS.
                format: int64
                maximum: 4294967295.0
                minimum: 0.0
                type: integer
              nodeSelectors:
                description: Selects the Nodes that connect. Any one selector will do.
                items:
                  properties:
                    matchExpressions:
                      description: Rules that must all hold.
                      items:
                        properties:
                          key:
                            description: A label.
                            type: string
                          operator:
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            type: string
                          values:
                            description: For In and NotIn.
                            items:
                              type: string
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: Labels that must all be there.
                      type: object
                  type: object
                type: array
              password:
                description: The session's TCP-MD5 password.
                type: string
              peerASN:
                description: The router's AS.
                format: int64
                maximum: 4294967295.0
                minimum: 0.0
                type: integer
              peerAddress:
                description: The router's address.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: give an IP address
                  rule: self == '' || isIP(self)
              peerPort:
                default: 179
                description: The router's port.
                format: int64
                maximum: 16384.0
                minimum: 1.0
                type: integer
              routerID:
                description: The Nodes' router ID.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: give an IP address
                  rule: self == '' || isIP(self)
              sourceAddress:
                description: The address from which a Node connects.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: give an IP address
                  rule: self == '' || isIP(self)
            required:
            - myASN
            - peerASN
            - peerAddress
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            properties:
              established:
                description: How many of its sessions are.
                type: string
              sessions:
                description: One for each Node that connects.
                items:
                  properties:
                    node:
                      description: The Node.
                      type: string
                    state:
                      description: As FRR gives it, such as Established.
                      type: string
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: false
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .spec.peerAddress
      name: Address
      priority: 0
      type: string
    - jsonPath: .spec.peerASN
      name: ASN
      priority: 0
      type: string
    - jsonPath: .spec.bfdProfile
      name: BFD Profile
      priority: 0
      type: string
    - jsonPath: .spec.ebgpMultiHop
      name: Multi Hops
      priority: 0
      type: string
    - jsonPath: .status.established
      name: Established
      priority: 0
      type: string
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: A router that the Nodes connect to.
        properties:
          spec:
            properties:
              bfdProfile:
                description: The BFDProfile, if BFD watches the session.
                type: string
              connectTime:
                description: The pause between attempts to connect.
                maxLength: 32
                pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                type: string
                x-kubernetes-validations:
                - message: give 1 to 65535 whole seconds
                  rule: >-
                    duration(self).getSeconds() >= 1 && duration(self).getSeconds() <= 65535 &&
                    duration(self).getMilliseconds() % 1000 == 0
              disableMP:
                description: "Accepted, and not used: a session carries its own family alone by default."
                type: boolean
              dualStackAddressFamily:
                description: Whether routes of both families go over this session.
                type: boolean
              dynamicASN:
                description: "In place of peerASN: the same AS, or any other."
                enum:
                - internal
                - external
                type: string
              ebgpMultiHop:
                description: Whether a router of another AS may be several hops away.
                type: boolean
              enableGracefulRestart:
                description: Whether the router keeps the routes while FRR restarts.
                type: boolean
                x-kubernetes-validations:
                - message: it cannot be changed
                  rule: self == oldSelf
              holdTime:
                description: How long the router may be silent.
                maxLength: 32
                pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                type: string
                x-kubernetes-validations:
                - message: give 0s, or at least 3s
                  rule: duration(self) == duration('0s') || duration(self) >= duration('3s')
              interface:
                description: "In place of peerAddress: the link on which the router is found."
                type: string
              keepaliveTime:
                description: How often it is sent a sign of life.
                maxLength: 32
                pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                type: string
              localASN:
                description: The AS that this router is shown, in place of myASN.
                format: int64
                maximum: 4294967295.0
                minimum: 1.0
                type: integer
              myASN:
                description: The Nodes' AS.
                format: int64
                maximum: 4294967295.0
                minimum: 0.0
                type: integer
              nodeSelectors:
                description: Selects the Nodes that connect. Any one selector will do.
                items:
                  properties:
                    matchExpressions:
                      description: Rules that must all hold.
                      items:
                        properties:
                          key:
                            description: A label.
                            type: string
                          operator:
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            type: string
                          values:
                            description: For In and NotIn.
                            items:
                              type: string
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: Labels that must all be there.
                      type: object
                  type: object
                type: array
              password:
                description: The session's TCP-MD5 password.
                type: string
              passwordSecret:
                properties:
                  name:
                    description: A Secret of the type kubernetes.io/basic-auth.
                    type: string
                  namespace:
                    description: This object's own.
                    type: string
                type: object
              peerASN:
                description: The router's AS.
                format: int64
                maximum: 4294967295.0
                minimum: 0.0
                type: integer
              peerAddress:
                description: The router's address.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: give an IP address
                  rule: self == '' || isIP(self)
              peerPort:
                default: 179
                description: The router's port.
                format: int64
                maximum: 16384.0
                minimum: 1.0
                type: integer
              routerID:
                description: The Nodes' router ID.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: give an IP address
                  rule: self == '' || isIP(self)
              sourceAddress:
                description: The address from which a Node connects.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: give an IP address
                  rule: self == '' || isIP(self)
              vrf:
                description: The VRF of the session.
                type: string
            required:
            - myASN
            type: object
            x-kubernetes-validations:
            - message: give either peerASN or dynamicASN
              rule: (has(self.peerASN) && self.peerASN != 0) != has(self.dynamicASN)
            - message: give either peerAddress or interface
              rule: >-
                (has(self.peerAddress) && self.peerAddress != '') != (has(self.interface) &&
                self.interface != '')
            - message: give password or passwordSecret, not both
              rule: "!has(self.password) || self.password == '' || !has(self.passwordSecret) || !has(self.passwordSecret.name)"
            - message: ebgpMultiHop is for a router of another AS
              rule: "!has(self.ebgpMultiHop) || !self.ebgpMultiHop || !has(self.peerASN) || self.peerASN != self.myASN"
            - message: keepaliveTime may not exceed holdTime
              rule: "!has(self.holdTime) || !has(self.keepaliveTime) || duration(self.keepaliveTime) <= duration(self.holdTime)"
          status:
            properties:
              established:
                description: How many of its sessions are.
                type: string
              sessions:
                description: One for each Node that connects.
                items:
                  properties:
                    node:
                      description: The Node.
                      type: string
                    state:
                      description: As FRR gives it, such as Established.
                      type: string
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: bfdprofiles.metallb.io
spec:
  group: metallb.io
  names:
    kind: BFDProfile
    plural: bfdprofiles
    singular: bfdprofile
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.passiveMode
      name: Passive Mode
      priority: 0
      type: boolean
    - jsonPath: .spec.transmitInterval
      name: Transmit Interval
      priority: 0
      type: integer
    - jsonPath: .spec.receiveInterval
      name: Receive Interval
      priority: 0
      type: integer
    - jsonPath: .spec.detectMultiplier
      name: Multiplier
      priority: 0
      type: integer
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: How quickly a lost BGP session is noticed.
        properties:
          spec:
            properties:
              detectMultiplier:
                description: How many packets may be lost; 3 by default.
                format: int64
                maximum: 255.0
                minimum: 2.0
                type: integer
              echoInterval:
                description: The least milliseconds between echoes; 50 by default.
                format: int64
                maximum: 60000.0
                minimum: 10.0
                type: integer
              echoMode:
                description: Whether echoes are sent. Only for IPv4.
                type: boolean
              minimumTtl:
                description: The least TTL of a packet that has come several hops.
                format: int64
                maximum: 254.0
                minimum: 1.0
                type: integer
              passiveMode:
                description: Whether a Node waits for the router to begin.
                type: boolean
              receiveInterval:
                description: The least milliseconds between the router's packets; 300 by default.
                format: int64
                maximum: 60000.0
                minimum: 10.0
                type: integer
              transmitInterval:
                description: The least milliseconds between a Node's packets; 300 by default.
                format: int64
                maximum: 60000.0
                minimum: 10.0
                type: integer
            type: object
          status:
            properties: {}
            type: object
        required: []
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: communities.metallb.io
spec:
  group: metallb.io
  names:
    kind: Community
    plural: communities
    singular: community
  scope: Namespaced
  versions:
  - additionalPrinterColumns: []
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Names for BGP communities.
        properties:
          spec:
            properties:
              communities:
                description: The names.
                items:
                  properties:
                    name:
                      description: What advertisements call it.
                      type: string
                    value:
                      description: A:B, or large:A:B:C.
                      pattern: ^([0-9]{1,5}:[0-9]{1,5}|large(:[0-9]{1,10}){3})$
                      type: string
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            type: object
          status:
            properties: {}
            type: object
        required: []
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: servicel2statuses.metallb.io
spec:
  group: metallb.io
  names:
    kind: ServiceL2Status
    plural: servicel2statuses
    singular: servicel2status
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.node
      name: Node
      priority: 0
      type: string
    - jsonPath: .status.serviceName
      name: Service Name
      priority: 0
      type: string
    - jsonPath: .status.serviceNamespace
      name: Service Namespace
      priority: 0
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Says that a Node announces a Service.
        properties:
          spec:
            properties: {}
            type: object
          status:
            properties:
              interfaces:
                description: Where it answers. Without any, everywhere.
                items:
                  properties:
                    name:
                      description: An interface.
                      type: string
                  type: object
                type: array
              node:
                description: The Node.
                type: string
              serviceName:
                description: The Service.
                type: string
              serviceNamespace:
                description: Its namespace.
                type: string
            type: object
        required: []
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: servicebgpstatuses.metallb.io
spec:
  group: metallb.io
  names:
    kind: ServiceBGPStatus
    plural: servicebgpstatuses
    singular: servicebgpstatus
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.node
      name: Node
      priority: 0
      type: string
    - jsonPath: .status.serviceName
      name: Service Name
      priority: 0
      type: string
    - jsonPath: .status.serviceNamespace
      name: Service Namespace
      priority: 0
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Says that a Node announces a Service.
        properties:
          spec:
            properties: {}
            type: object
          status:
            properties:
              node:
                description: The Node.
                type: string
              peers:
                description: The BGPPeers that it tells.
                items:
                  type: string
                type: array
              serviceName:
                description: The Service.
                type: string
              serviceNamespace:
                description: Its namespace.
                type: string
            type: object
        required: []
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: configurationstates.metallb.io
spec:
  group: metallb.io
  names:
    kind: ConfigurationState
    plural: configurationstates
    singular: configurationstate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.result
      name: Result
      priority: 0
      type: string
    - jsonPath: .status.errorSummary
      name: Error Summary
      priority: 0
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Says whether all of the configuration is in force.
        properties:
          spec:
            properties: {}
            type: object
          status:
            properties:
              conditions:
                description: Not used.
                items:
                  description: A condition.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              errorSummary:
                description: What is not in force, and why.
                type: string
              result:
                description: Valid or Invalid.
                type: string
            type: object
        required: []
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: v1
kind: Namespace
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/warn: privileged
    security.openshift.io/scc.podSecurityLabelSync: "false"
  name: balancer-namespace-placeholder
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: boatswain-speaker
  namespace: balancer-namespace-placeholder
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: boatswain-speaker
rules:
- apiGroups:
  - ""
  resources:
  - services
  - nodes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - discovery.k8s.io
  resources:
  - endpointslices
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: boatswain-speaker
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: boatswain-speaker
subjects:
- kind: ServiceAccount
  name: boatswain-speaker
  namespace: balancer-namespace-placeholder
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: boatswain-speaker
  namespace: balancer-namespace-placeholder
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - list
  - watch
  - create
  - patch
- apiGroups:
  - ""
  resourceNames:
  - boatswain-speaker
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - security.openshift.io
  resourceNames:
  - privileged
  resources:
  - securitycontextconstraints
  verbs:
  - use
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: boatswain-speaker
  namespace: balancer-namespace-placeholder
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: boatswain-speaker
subjects:
- kind: ServiceAccount
  name: boatswain-speaker
  namespace: balancer-namespace-placeholder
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
  - events
  verbs:
  - create
  - get
  - update
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - services
  - nodes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - services/status
  verbs:
  - patch
- apiGroups:
  - apps
  resourceNames:
  - controller
  - metallb-controller
  - metallb-operator-controller-manager
  resources:
  - deployments
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - discovery.k8s.io
  resources:
  - endpointslices
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: boatswain
  namespace: balancer-namespace-placeholder
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
  - create
- apiGroups:
  - ""
  resourceNames:
  - boatswain-speaker
  resources:
  - secrets
  verbs:
  - update
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - create
- apiGroups:
  - apps
  resourceNames:
  - boatswain-speaker
  resources:
  - daemonsets
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - update
  - delete
- apiGroups:
  - metallb.io
  resources:
  - metallbs
  - ipaddresspools
  - l2advertisements
  - bgpadvertisements
  - bgppeers
  - bfdprofiles
  - communities
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - metallb.io
  resources:
  - metallbs/status
  - ipaddresspools/status
  - bgppeers/status
  verbs:
  - patch
- apiGroups:
  - metallb.io
  resources:
  - servicel2statuses
  - servicebgpstatuses
  - configurationstates
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - update
  - delete
- apiGroups:
  - metallb.io
  resources:
  - servicel2statuses/status
  - servicebgpstatuses/status
  - configurationstates/status
  verbs:
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: boatswain
  namespace: balancer-namespace-placeholder
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: boatswain
subjects:
- kind: ServiceAccount
  name: boatswain
  namespace: boatswain-system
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
