# `make docs` makes this from `boatswain install --print`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: machines.machine.openshift.io
spec:
  group: machine.openshift.io
  names:
    kind: Machine
    plural: machines
    singular: machine
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .metadata.labels['machine\.openshift\.io/instance-type']
      name: Type
      type: string
    - jsonPath: .metadata.labels['machine\.openshift\.io/region']
      name: Region
      type: string
    - jsonPath: .metadata.labels['machine\.openshift\.io/zone']
      name: Zone
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.nodeRef.name
      name: Node
      priority: 1
      type: string
    - jsonPath: .spec.providerID
      name: ProviderID
      priority: 1
      type: string
    - jsonPath: .metadata.annotations['machine\.openshift\.io/instance-state']
      name: State
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Blocked")].reason
      name: Blocked
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: >-
          One VM, and the Node that it becomes. Deleting it drains the Node and
          terminates the VM.
        properties:
          spec:
            description: Which VM to run, and what its Node gets.
            properties:
              authoritativeAPI:
                description: "`MachineAPI` or `ClusterAPI`."
                nullable: true
                type: string
              lifecycleHooks:
                default: {}
                description: Hooks that hold a deletion back until their owners remove them.
                properties:
                  preDrain:
                    description: These hold back the drain.
                    items:
                      description: One hold on a deletion.
                      properties:
                        name:
                          description: Its name, with an optional DNS prefix and a slash.
                          maxLength: 256
                          minLength: 3
                          pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?/)?[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?$
                          type: string
                        owner:
                          description: Who will remove it.
                          maxLength: 512
                          minLength: 3
                          type: string
                      required:
                      - name
                      - owner
                      type: object
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  preTerminate:
                    description: These hold back the VM's termination.
                    items:
                      description: One hold on a deletion.
                      properties:
                        name:
                          description: Its name, with an optional DNS prefix and a slash.
                          maxLength: 256
                          minLength: 3
                          pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?/)?[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?$
                          type: string
                        owner:
                          description: Who will remove it.
                          maxLength: 512
                          minLength: 3
                          type: string
                      required:
                      - name
                      - owner
                      type: object
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                type: object
              metadata:
                default: {}
                description: Labels and annotations to keep on the Node.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: The annotations.
                    type: object
                  generateName:
                    description: Not used.
                    nullable: true
                    type: string
                  labels:
                    additionalProperties:
                      type: string
                    description: The labels.
                    type: object
                  name:
                    description: Not used.
                    nullable: true
                    type: string
                  namespace:
                    description: Not used.
                    nullable: true
                    type: string
                  ownerReferences:
                    description: Not used.
                    items:
                      description: >-
                        OwnerReference contains enough information to let you identify an owning
                        object. An owning object must be in the same namespace as the dependent, or be
                        cluster-scoped, so there is no namespace field.
                      properties:
                        apiVersion:
                          description: API version of the referent.
                          type: string
                        blockOwnerDeletion:
                          description: >-
                            If true, AND if the owner has the "foregroundDeletion" finalizer, then the
                            owner cannot be deleted from the key-value store until this reference is removed. See
                            https://kubernetes.io/docs/concepts/architecture/garbage-collection/#foreground-deletion for how the garbage collector interacts with this field and enforces the foreground deletion. Defaults to false. To set this field, a user needs "delete" permission of the owner, otherwise 422 (Unprocessable Entity) will be returned.
                          type: boolean
                        controller:
                          description: If true, this reference points to the managing controller.
                          type: boolean
                        kind:
                          description: "Kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds"
                          type: string
                        name:
                          description: "Name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names#names"
                          type: string
                        uid:
                          description: "UID of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names#uids"
                          type: string
                      required:
                      - apiVersion
                      - kind
                      - name
                      - uid
                      type: object
                    type: array
                type: object
              providerID:
                description: The VM's ID, as its Node has it. The controller writes it.
                nullable: true
                type: string
              providerSpec:
                default: {}
                description: The VM to launch.
                properties:
                  value:
                    description: A provider's own settings. Their `kind` says which provider.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              taints:
                description: Taints to keep on the Node.
                items:
                  description: >-
                    The node this Taint is attached to has the "effect" on any pod that does not
                    tolerate the Taint.
                  properties:
                    effect:
                      description: >-
                        Required. The effect of the taint on pods that do not tolerate the taint. Valid
                        effects are NoSchedule, PreferNoSchedule and NoExecute.
                      type: string
                    key:
                      description: Required. The taint key to be applied to a node.
                      type: string
                    timeAdded:
                      description: >-
                        TimeAdded represents the time at which the taint was added. It is only written
                        for NoExecute taints.
                      format: date-time
                      type: string
                    value:
                      description: The taint value corresponding to the taint key.
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                type: array
            type: object
          status:
            description: How a Machine stands.
            nullable: true
            properties:
              addresses:
                description: The VM's names and addresses.
                items:
                  description: NodeAddress contains information for the node's address.
                  properties:
                    address:
                      description: The node address.
                      type: string
                    type:
                      description: Node address type, one of Hostname, ExternalIP or InternalIP.
                      type: string
                  required:
                  - address
                  - type
                  type: object
                type: array
              authoritativeAPI:
                description: "`ClusterAPI` and `Migrating` make boatswain leave the Machine alone."
                nullable: true
                type: string
              conditions:
                description: "`InstanceExists`, `Drainable`, `Terminable`, `Drained`, `Paused` and `Blocked`."
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      description: The cause, for a person.
                      type: string
                    reason:
                      description: A stable name for the cause.
                      type: string
                    severity:
                      description: "`Error`, `Warning` or `Info`."
                      type: string
                    status:
                      description: "`True`, `False` or `Unknown`."
                      type: string
                    type:
                      description: The aspect.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              errorMessage:
                description: Why the Machine failed.
                nullable: true
                type: string
              errorReason:
                description: A stable name for why the Machine failed.
                nullable: true
                type: string
              lastOperation:
                description: Not written by boatswain.
                nullable: true
                properties:
                  description:
                    description: What it was.
                    nullable: true
                    type: string
                  lastUpdated:
                    description: When it was.
                    format: date-time
                    nullable: true
                    type: string
                  state:
                    description: How it went.
                    nullable: true
                    type: string
                  type:
                    description: Its kind.
                    nullable: true
                    type: string
                type: object
              lastUpdated:
                description: When the phase, the addresses or the Node last changed.
                format: date-time
                nullable: true
                type: string
              nodeRef:
                description: The Node. It is never cleared.
                nullable: true
                properties:
                  kind:
                    default: ""
                    description: "`Node`."
                    type: string
                  name:
                    default: ""
                    description: Its name.
                    type: string
                  uid:
                    default: ""
                    description: Its UID.
                    type: string
                type: object
              phase:
                description: Where the Machine is in its life.
                nullable: true
                type: string
              providerStatus:
                description: The provider's fields, and under `boatswain` what boatswain remembers.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              synchronizedAPI:
                description: Written by a migration to the Cluster API.
                nullable: true
                type: string
              synchronizedGeneration:
                description: Written by a migration to the Cluster API.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: Machine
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
  name: machinesets.machine.openshift.io
spec:
  group: machine.openshift.io
  names:
    kind: MachineSet
    plural: machinesets
    singular: machineset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.replicas
      name: Desired
      type: integer
    - jsonPath: .status.replicas
      name: Current
      type: integer
    - jsonPath: .status.readyReplicas
      name: Ready
      type: integer
    - jsonPath: .status.availableReplicas
      name: Available
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Blocked")].reason
      name: Blocked
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Keeps a number of Machines, made from one template.
        properties:
          spec:
            description: How many Machines to keep, and what they are like.
            properties:
              authoritativeAPI:
                description: "`MachineAPI` or `ClusterAPI`."
                nullable: true
                type: string
              deletePolicy:
                description: Which Machines go first in a scale-down.
                enum:
                - Random
                - Newest
                - Oldest
                nullable: true
                type: string
              minReadySeconds:
                description: How long a Node must have been Ready for its Machine to count as available.
                format: int32
                nullable: true
                type: integer
              replicas:
                default: 1
                description: How many Machines to keep.
                format: int32
                type: integer
              selector:
                default: {}
                description: >-
                  Which Machines are members. It must match the template's labels, and cannot be
                  changed.
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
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
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-validations:
                - message: the selector cannot be changed
                  rule: self == oldSelf
              template:
                default:
                  metadata: {}
                  spec:
                    lifecycleHooks: {}
                    metadata: {}
                    providerSpec: {}
                description: What new Machines are like.
                properties:
                  metadata:
                    default: {}
                    description: Their labels and annotations.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: The annotations.
                        type: object
                      generateName:
                        description: Not used.
                        nullable: true
                        type: string
                      labels:
                        additionalProperties:
                          type: string
                        description: The labels.
                        type: object
                      name:
                        description: Not used.
                        nullable: true
                        type: string
                      namespace:
                        description: Not used.
                        nullable: true
                        type: string
                      ownerReferences:
                        description: Not used.
                        items:
                          description: >-
                            OwnerReference contains enough information to let you identify an owning
                            object. An owning object must be in the same namespace as the dependent, or be
                            cluster-scoped, so there is no namespace field.
                          properties:
                            apiVersion:
                              description: API version of the referent.
                              type: string
                            blockOwnerDeletion:
                              description: >-
                                If true, AND if the owner has the "foregroundDeletion" finalizer, then the
                                owner cannot be deleted from the key-value store until this reference is removed. See
                                https://kubernetes.io/docs/concepts/architecture/garbage-collection/#foreground-deletion for how the garbage collector interacts with this field and enforces the foreground deletion. Defaults to false. To set this field, a user needs "delete" permission of the owner, otherwise 422 (Unprocessable Entity) will be returned.
                              type: boolean
                            controller:
                              description: If true, this reference points to the managing controller.
                              type: boolean
                            kind:
                              description: "Kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds"
                              type: string
                            name:
                              description: "Name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names#names"
                              type: string
                            uid:
                              description: "UID of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names#uids"
                              type: string
                          required:
                          - apiVersion
                          - kind
                          - name
                          - uid
                          type: object
                        type: array
                    type: object
                  spec:
                    default:
                      lifecycleHooks: {}
                      metadata: {}
                      providerSpec: {}
                    description: Their spec.
                    properties:
                      authoritativeAPI:
                        description: "`MachineAPI` or `ClusterAPI`."
                        nullable: true
                        type: string
                      lifecycleHooks:
                        default: {}
                        description: Hooks that hold a deletion back until their owners remove them.
                        properties:
                          preDrain:
                            description: These hold back the drain.
                            items:
                              description: One hold on a deletion.
                              properties:
                                name:
                                  description: Its name, with an optional DNS prefix and a slash.
                                  maxLength: 256
                                  minLength: 3
                                  pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?/)?[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?$
                                  type: string
                                owner:
                                  description: Who will remove it.
                                  maxLength: 512
                                  minLength: 3
                                  type: string
                              required:
                              - name
                              - owner
                              type: object
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                          preTerminate:
                            description: These hold back the VM's termination.
                            items:
                              description: One hold on a deletion.
                              properties:
                                name:
                                  description: Its name, with an optional DNS prefix and a slash.
                                  maxLength: 256
                                  minLength: 3
                                  pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?/)?[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?$
                                  type: string
                                owner:
                                  description: Who will remove it.
                                  maxLength: 512
                                  minLength: 3
                                  type: string
                              required:
                              - name
                              - owner
                              type: object
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                        type: object
                      metadata:
                        default: {}
                        description: Labels and annotations to keep on the Node.
                        properties:
                          annotations:
                            additionalProperties:
                              type: string
                            description: The annotations.
                            type: object
                          generateName:
                            description: Not used.
                            nullable: true
                            type: string
                          labels:
                            additionalProperties:
                              type: string
                            description: The labels.
                            type: object
                          name:
                            description: Not used.
                            nullable: true
                            type: string
                          namespace:
                            description: Not used.
                            nullable: true
                            type: string
                          ownerReferences:
                            description: Not used.
                            items:
                              description: >-
                                OwnerReference contains enough information to let you identify an owning
                                object. An owning object must be in the same namespace as the dependent, or be
                                cluster-scoped, so there is no namespace field.
                              properties:
                                apiVersion:
                                  description: API version of the referent.
                                  type: string
                                blockOwnerDeletion:
                                  description: >-
                                    If true, AND if the owner has the "foregroundDeletion" finalizer, then the
                                    owner cannot be deleted from the key-value store until this reference is removed. See
                                    https://kubernetes.io/docs/concepts/architecture/garbage-collection/#foreground-deletion for how the garbage collector interacts with this field and enforces the foreground deletion. Defaults to false. To set this field, a user needs "delete" permission of the owner, otherwise 422 (Unprocessable Entity) will be returned.
                                  type: boolean
                                controller:
                                  description: If true, this reference points to the managing controller.
                                  type: boolean
                                kind:
                                  description: "Kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds"
                                  type: string
                                name:
                                  description: "Name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names#names"
                                  type: string
                                uid:
                                  description: "UID of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names#uids"
                                  type: string
                              required:
                              - apiVersion
                              - kind
                              - name
                              - uid
                              type: object
                            type: array
                        type: object
                      providerID:
                        description: The VM's ID, as its Node has it. The controller writes it.
                        nullable: true
                        type: string
                      providerSpec:
                        default: {}
                        description: The VM to launch.
                        properties:
                          value:
                            description: A provider's own settings. Their `kind` says which provider.
                            nullable: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                      taints:
                        description: Taints to keep on the Node.
                        items:
                          description: >-
                            The node this Taint is attached to has the "effect" on any pod that does not
                            tolerate the Taint.
                          properties:
                            effect:
                              description: >-
                                Required. The effect of the taint on pods that do not tolerate the taint. Valid
                                effects are NoSchedule, PreferNoSchedule and NoExecute.
                              type: string
                            key:
                              description: Required. The taint key to be applied to a node.
                              type: string
                            timeAdded:
                              description: >-
                                TimeAdded represents the time at which the taint was added. It is only written
                                for NoExecute taints.
                              format: date-time
                              type: string
                            value:
                              description: The taint value corresponding to the taint key.
                              type: string
                          required:
                          - effect
                          - key
                          type: object
                        type: array
                    type: object
                type: object
            type: object
          status:
            description: How a MachineSet stands.
            nullable: true
            properties:
              authoritativeAPI:
                description: "`ClusterAPI` and `Migrating` make boatswain leave the set alone."
                nullable: true
                type: string
              availableReplicas:
                default: 0
                description: How many have had one for `minReadySeconds`.
                format: int32
                type: integer
              conditions:
                description: "`Paused` and `Blocked`."
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      description: The cause, for a person.
                      type: string
                    reason:
                      description: A stable name for the cause.
                      type: string
                    severity:
                      description: "`Error`, `Warning` or `Info`."
                      type: string
                    status:
                      description: "`True`, `False` or `Unknown`."
                      type: string
                    type:
                      description: The aspect.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              errorMessage:
                description: What is wrong with the spec.
                nullable: true
                type: string
              errorReason:
                description: A stable name for what is wrong with the spec.
                nullable: true
                type: string
              fullyLabeledReplicas:
                default: 0
                description: How many of them have all of the template's labels.
                format: int32
                type: integer
              labelSelector:
                description: The selector as text, for the scale subresource.
                nullable: true
                type: string
              observedGeneration:
                description: The generation of the spec that this status answers.
                format: int64
                nullable: true
                type: integer
              readyReplicas:
                default: 0
                description: How many have a Ready Node.
                format: int32
                type: integer
              replicas:
                default: 0
                description: How many members it has.
                format: int32
                type: integer
              synchronizedAPI:
                description: Written by a migration to the Cluster API.
                nullable: true
                type: string
              synchronizedGeneration:
                description: Written by a migration to the Cluster API.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: MachineSet
        type: object
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.labelSelector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: machinehealthchecks.machine.openshift.io
spec:
  group: machine.openshift.io
  names:
    kind: MachineHealthCheck
    plural: machinehealthchecks
    shortNames:
    - mhc
    - mhcs
    singular: machinehealthcheck
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.maxUnhealthy
      name: MaxUnhealthy
      type: string
    - jsonPath: .status.expectedMachines
      name: ExpectedMachines
      type: integer
    - jsonPath: .status.currentHealthy
      name: CurrentHealthy
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Blocked")].reason
      name: Blocked
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Replaces or remediates the Machines that stay unhealthy.
        properties:
          spec:
            description: Which Machines to check, and for what.
            properties:
              maxUnhealthy:
                default: 100%
                description: >-
                  A number or a percentage. With more unhealthy Machines than this, none is
                  remediated.
                nullable: true
                x-kubernetes-int-or-string: true
              nodeStartupTimeout:
                default: 10m
                description: How long a Machine may be without a Node, such as `10m`. `0` means for ever.
                type: string
              remediationTemplate:
                description: >-
                  A template from which a request is made for another controller, in place of
                  deleting the Machine.
                nullable: true
                properties:
                  apiVersion:
                    description: API version of the referent.
                    type: string
                  fieldPath:
                    description: "If referring to a piece of an object instead of an entire object, this string should contain a valid JSON/Go field access statement, such as desiredState.manifest.containers[2]. For example, if the object reference is to a container within a pod, this would take on a value like: \"spec.containers{name}\" (where \"name\" refers to the name of the container that triggered the event) or if no container name is specified \"spec.containers[2]\" (container with index 2 in this pod). This syntax is chosen only to have some well-defined way of referencing a part of an object."
                    type: string
                  kind:
                    description: "Kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds"
                    type: string
                  name:
                    description: "Name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                    type: string
                  namespace:
                    description: "Namespace of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/"
                    type: string
                  resourceVersion:
                    description: "Specific resourceVersion to which this reference is made, if any. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#concurrency-control-and-consistency"
                    type: string
                  uid:
                    description: "UID of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#uids"
                    type: string
                type: object
              selector:
                default: {}
                description: Which Machines to check. An empty one selects the whole namespace.
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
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
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              unhealthyConditions:
                description: The Node conditions, any of which makes a Machine unhealthy.
                items:
                  description: A Node condition that must not last.
                  properties:
                    status:
                      description: Its status, such as `Unknown`.
                      type: string
                    timeout:
                      description: How long it may last, such as `300s` or `1h30m`.
                      type: string
                    type:
                      description: Its type, such as `Ready`.
                      type: string
                  type: object
                minItems: 1
                type: array
            type: object
          status:
            description: How a check's Machines stand.
            nullable: true
            properties:
              conditions:
                description: "`RemediationAllowed` and `Blocked`, and those about a remediation template."
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      description: The cause, for a person.
                      type: string
                    reason:
                      description: A stable name for the cause.
                      type: string
                    severity:
                      description: "`Error`, `Warning` or `Info`."
                      type: string
                    status:
                      description: "`True`, `False` or `Unknown`."
                      type: string
                    type:
                      description: The aspect.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              currentHealthy:
                default: 0
                description: How many of them are healthy.
                format: int32
                type: integer
              expectedMachines:
                default: 0
                description: How many Machines it selects.
                format: int32
                type: integer
              remediationsAllowed:
                default: 0
                description: How many more may be unhealthy before remediation stops.
                format: int32
                type: integer
            type: object
        required:
        - spec
        title: MachineHealthCheck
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
  name: machine-namespace-placeholder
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
  - nodes
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - nodes/status
  verbs:
  - patch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - pods/eviction
  verbs:
  - create
- apiGroups:
  - ""
  resourceNames:
  - cloud-private-key
  resources:
  - secrets
  verbs:
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - get
- apiGroups:
  - apps
  resourceNames:
  - machine-api-controllers
  - windows-machine-config-operator
  resources:
  - deployments
  verbs:
  - list
  - watch
- apiGroups:
  - boatswain.dev
  resources:
  - hosts
  verbs:
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - config.openshift.io
  resourceNames:
  - cluster
  resources:
  - infrastructures
  verbs:
  - get
- apiGroups:
  - machine.openshift.io
  resources:
  - machines
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - machine.openshift.io
  resources:
  - machines/finalizers
  - machinesets/finalizers
  verbs:
  - update
- apiGroups:
  - machine.openshift.io
  resources:
  - machines/status
  - machinesets/status
  - machinehealthchecks/status
  verbs:
  - update
- apiGroups:
  - machine.openshift.io
  resources:
  - machinesets
  - machinehealthchecks
  verbs:
  - get
  - list
  - watch
  - patch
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
  - update
- apiGroups:
  - ""
  resourceNames:
  - stray-vms
  resources:
  - configmaps
  verbs:
  - get
  - list
  - watch
  - update
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - create
- apiGroups:
  - ""
  resourceNames:
  - machine-token-key
  resources:
  - secrets
  verbs:
  - get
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: boatswain
  namespace: kube-node-lease
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: boatswain
  namespace: kube-node-lease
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
  namespace: kube-public
rules:
- apiGroups:
  - ""
  resourceNames:
  - cluster-info
  resources:
  - configmaps
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: boatswain
  namespace: kube-public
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
  namespace: kube-system
rules:
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - create
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: boatswain
  namespace: kube-system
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
  namespace: machine-namespace-placeholder
rules:
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resourceNames:
  - windows-user-data
  resources:
  - secrets
  verbs:
  - create
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: boatswain
  namespace: machine-namespace-placeholder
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
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: boatswain:node-bootstrapper
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:node-bootstrapper
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: Group
  name: system:bootstrappers:boatswain
