# `make docs` makes this from `boatswain install --print`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: clusterversions.config.openshift.io
spec:
  group: config.openshift.io
  names:
    kind: ClusterVersion
    plural: clusterversions
    singular: clusterversion
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.history[?(@.state=="Completed")].version
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .status.conditions[?(@.type=="Progressing")].status
      name: Progressing
      type: string
    - jsonPath: .status.conditions[?(@.type=="Progressing")].lastTransitionTime
      name: Since
      type: date
    - jsonPath: .status.conditions[?(@.type=="Progressing")].message
      name: Status
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: The release that the cluster is to run. Only the one named version counts.
        properties:
          spec:
            description: The release to run, and where to hear of others.
            properties:
              capabilities:
                description: Which optional parts of the release to have.
                nullable: true
                properties:
                  additionalEnabledCapabilities:
                    description: Those to have besides.
                    items:
                      type: string
                    type: array
                  baselineCapabilitySet:
                    description: "`None`, `v4.11` to `v4.18`, or `vCurrent`, which is the default."
                    type: string
                type: object
              channel:
                description: The channel to ask the update service about.
                type: string
              clusterID:
                description: A version-4 UUID, which the update service is told.
                type: string
              desiredUpdate:
                description: The release to move to.
                nullable: true
                properties:
                  architecture:
                    default: ""
                    description: "`Multi` to move to the version's multi-architecture image."
                    type: string
                  force:
                    default: false
                    description: Waives the signature and the preconditions.
                    type: boolean
                  image:
                    default: ""
                    description: The release's image, or `file:///` and its folder.
                    type: string
                  version:
                    default: ""
                    description: >-
                      Alone, one of the available updates. Beside an image, the version that it must
                      have.
                    type: string
                type: object
              overrides:
                description: Objects of the release to leave alone.
                items:
                  description: One object that is not to be managed.
                  properties:
                    group:
                      description: Its API group.
                      type: string
                    kind:
                      description: Its kind.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    namespace:
                      description: Its namespace, which is disregarded for a cluster-scoped object.
                      type: string
                    unmanaged:
                      description: Whether to leave it alone.
                      type: boolean
                  required:
                  - group
                  - kind
                  - name
                  - namespace
                  - unmanaged
                  type: object
                type: array
              upstream:
                description: The update service's URL. There is no default.
                type: string
            required:
            - clusterID
            type: object
          status:
            description: What runs, what has run, and what could.
            nullable: true
            properties:
              availableUpdates:
                description: The recommended updates.
                items:
                  description: One release.
                  properties:
                    architecture:
                      description: "`Multi` if it is for several architectures."
                      type: string
                    channels:
                      description: The channels that it is in.
                      items:
                        type: string
                      type: array
                    image:
                      description: Its image.
                      type: string
                    url:
                      description: Where to read about it.
                      type: string
                    version:
                      description: Its version.
                      type: string
                  required:
                  - image
                  - version
                  type: object
                nullable: true
                type: array
              capabilities:
                default: {}
                description: The capabilities.
                properties:
                  enabledCapabilities:
                    description: Those that are on.
                    items:
                      type: string
                    type: array
                  knownCapabilities:
                    description: All that there are.
                    items:
                      type: string
                    type: array
                type: object
              conditionalUpdates:
                description: The updates that have known risks.
                items:
                  description: An update with known risks.
                  properties:
                    conditions:
                      description: "`Recommended`: whether this cluster is clear of them."
                      items:
                        description: A condition whose reason and message may be absent.
                        properties:
                          lastTransitionTime:
                            description: When the status last changed.
                            format: date-time
                            type: string
                          message:
                            description: The cause, in a sentence.
                            type: string
                          reason:
                            description: The cause, in a word.
                            type: string
                          status:
                            description: "`True`, `False` or `Unknown`."
                            type: string
                          type:
                            description: What it is about.
                            type: string
                        required:
                        - lastTransitionTime
                        - status
                        - type
                        type: object
                      type: array
                    release:
                      description: Its target.
                      properties:
                        architecture:
                          description: "`Multi` if it is for several architectures."
                          type: string
                        channels:
                          description: The channels that it is in.
                          items:
                            type: string
                          type: array
                        image:
                          description: Its image.
                          type: string
                        url:
                          description: Where to read about it.
                          type: string
                        version:
                          description: Its version.
                          type: string
                      required:
                      - image
                      - version
                      type: object
                    risks:
                      description: The risks.
                      items:
                        description: A known way for an update to go wrong.
                        properties:
                          matchingRules:
                            default: []
                            description: Ways to tell whether it applies. The first that can be evaluated decides.
                            items:
                              description: A way to tell whether a risk applies.
                              properties:
                                promql:
                                  description: The query, for `PromQL`.
                                  nullable: true
                                  properties:
                                    promql:
                                      default: ""
                                      description: The query.
                                      type: string
                                  type: object
                                type:
                                  default: ""
                                  description: "`Always` or `PromQL`."
                                  type: string
                              type: object
                            type: array
                          message:
                            default: ""
                            description: What goes wrong.
                            type: string
                          name:
                            default: ""
                            description: Its name.
                            type: string
                          url:
                            default: ""
                            description: Where to read more.
                            type: string
                        type: object
                      type: array
                  required:
                  - release
                  - risks
                  type: object
                type: array
              conditions:
                description: "`Available`, `Progressing`, `Failing`, `ReleaseAccepted` and others."
                items:
                  description: A condition whose reason and message may be absent.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, in a sentence.
                      type: string
                    reason:
                      description: The cause, in a word.
                      type: string
                    status:
                      description: "`True`, `False` or `Unknown`."
                      type: string
                    type:
                      description: What it is about.
                      type: string
                  required:
                  - lastTransitionTime
                  - status
                  - type
                  type: object
                type: array
              desired:
                description: The release that was last accepted.
                properties:
                  architecture:
                    description: "`Multi` if it is for several architectures."
                    type: string
                  channels:
                    description: The channels that it is in.
                    items:
                      type: string
                    type: array
                  image:
                    description: Its image.
                    type: string
                  url:
                    description: Where to read about it.
                    type: string
                  version:
                    description: Its version.
                    type: string
                required:
                - image
                - version
                type: object
              history:
                description: The accepted releases, newest first.
                items:
                  description: One accepted release.
                  properties:
                    acceptedRisks:
                      description: What was waived or warned of.
                      type: string
                    completionTime:
                      description: When it was completed, or given up for another.
                      format: date-time
                      nullable: true
                      type: string
                    image:
                      description: Its image.
                      type: string
                    startedTime:
                      description: When it was accepted.
                      format: date-time
                      type: string
                    state:
                      description: Whether it was applied in full.
                      enum:
                      - Partial
                      - Completed
                      type: string
                    verified:
                      description: Whether its signatures were verified.
                      type: boolean
                    version:
                      default: ""
                      description: Its version.
                      type: string
                  required:
                  - image
                  - startedTime
                  - state
                  - verified
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this answers.
                format: int64
                type: integer
              versionHash:
                description: An opaque digest of the release's files.
                type: string
            required:
            - desired
            - observedGeneration
            - versionHash
            type: object
        required:
        - spec
        title: ClusterVersion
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
  name: clusteroperators.config.openshift.io
spec:
  group: config.openshift.io
  names:
    kind: ClusterOperator
    plural: clusteroperators
    shortNames:
    - co
    singular: clusteroperator
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.versions[?(@.name=="operator")].version
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .status.conditions[?(@.type=="Progressing")].status
      name: Progressing
      type: string
    - jsonPath: .status.conditions[?(@.type=="Degraded")].status
      name: Degraded
      type: string
    - jsonPath: .status.conditions[?(@.type=="Available")].lastTransitionTime
      name: Since
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          What one component says of its health and version. An update waits for those
          that its release names.
        properties:
          spec:
            description: "Empty: a ClusterOperator is all status."
            type: object
          status:
            description: Written by the component itself.
            nullable: true
            properties:
              conditions:
                description: "`Available`, `Progressing`, `Degraded` and `Upgradeable`."
                items:
                  description: A condition whose reason and message may be absent.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, in a sentence.
                      type: string
                    reason:
                      description: The cause, in a word.
                      type: string
                    status:
                      description: "`True`, `False` or `Unknown`."
                      type: string
                    type:
                      description: What it is about.
                      type: string
                  required:
                  - lastTransitionTime
                  - status
                  - type
                  type: object
                type: array
              extension:
                description: Whatever else the component has to say.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              relatedObjects:
                description: What to look at when it is in trouble.
                items:
                  description: An object, or all of a resource, that bears on a component.
                  properties:
                    group:
                      description: The API group.
                      type: string
                    name:
                      description: The name; empty for all.
                      type: string
                    namespace:
                      description: The namespace.
                      nullable: true
                      type: string
                    resource:
                      description: The resource, in the plural.
                      type: string
                  required:
                  - group
                  - name
                  - resource
                  type: object
                type: array
              versions:
                description: The versions that run. The one named `operator` is the component's own.
                items:
                  description: The version of one part of a component.
                  properties:
                    name:
                      description: The part.
                      type: string
                    version:
                      description: Its version.
                      type: string
                  required:
                  - name
                  - version
                  type: object
                type: array
            type: object
        required:
        - spec
        title: ClusterOperator
        type: object
    served: true
    storage: true
    subresources:
      status: {}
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
  - "*"
  resources:
  - "*"
  verbs:
  - "*"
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
