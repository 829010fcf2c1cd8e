# `make docs` makes this from `boatswain install --print`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: catalogsources.operators.coreos.com
spec:
  group: operators.coreos.com
  names:
    categories:
    - olm
    kind: CatalogSource
    plural: catalogsources
    shortNames:
    - catsrc
    singular: catalogsource
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.displayName
      name: Display
      type: string
    - jsonPath: .spec.sourceType
      name: Type
      type: string
    - jsonPath: .spec.publisher
      name: Publisher
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A catalog of operators. One in olm or openshift-marketplace serves every
          namespace, and any other its own.
        properties:
          spec:
            description: Where a catalog is.
            properties:
              address:
                description: "Not supported: a gRPC server."
                type: string
              configMap:
                description: "Not supported: a ConfigMap of packages."
                type: string
              description:
                description: What it holds.
                type: string
              displayName:
                description: A name for people.
                type: string
              grpcPodConfig:
                description: "Only `extractContent.catalogDir` is read: the catalog's folder in the image."
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              icon:
                description: A picture for consoles.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              image:
                description: The image of a file-based catalog, or `file:///` and its folder.
                type: string
              priority:
                description: Dependencies are taken from the catalog with the higher priority.
                format: int64
                nullable: true
                type: integer
              publisher:
                description: Who makes it.
                type: string
              secrets:
                description: Pull Secrets in this namespace, for the catalog and its bundles.
                items:
                  type: string
                type: array
              sourceType:
                description: "`grpc`, although no pod is run and no gRPC is spoken."
                type: string
              updateStrategy:
                description: Whether to look for a newer image.
                nullable: true
                properties:
                  registryPoll:
                    description: By asking the registry for the image's digest.
                    nullable: true
                    properties:
                      interval:
                        description: Such as `10m`.
                        type: string
                    type: object
                type: object
            required:
            - sourceType
            type: object
          status:
            description: Whether a catalog is served.
            nullable: true
            properties:
              conditions:
                description: "`Serving`, and `UpToDate`."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              connectionState:
                description: "`READY` while any copy of the catalog is served."
                nullable: true
                properties:
                  address:
                    description: The digest of what is served.
                    type: string
                  lastConnect:
                    description: When that was first read.
                    format: date-time
                    nullable: true
                    type: string
                  lastObservedState:
                    description: "`READY` or `TRANSIENT_FAILURE`."
                    type: string
                required:
                - lastObservedState
                type: object
              latestImageRegistryPoll:
                description: When a poll last found something new.
                format: date-time
                nullable: true
                type: string
              message:
                description: What is wrong, in a sentence.
                type: string
              reason:
                description: What is wrong, in a word.
                type: string
            type: object
        required:
        - spec
        title: CatalogSource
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
  name: subscriptions.operators.coreos.com
spec:
  group: operators.coreos.com
  names:
    categories:
    - olm
    kind: Subscription
    plural: subscriptions
    shortNames:
    - sub
    - subs
    singular: subscription
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.name
      name: Package
      type: string
    - jsonPath: .spec.source
      name: Source
      type: string
    - jsonPath: .spec.channel
      name: Channel
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Installs a package from a catalog and follows one of its channels. Whoever may
          create one can gain any right that a bundle asks for.
        properties:
          spec:
            description: What to install.
            properties:
              channel:
                description: The channel; the package's default if absent.
                type: string
              config:
                description: Changes to all of the operator's Deployments.
                nullable: true
                properties:
                  affinity:
                    description: Each of its three parts replaces the pods'. An empty one clears.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  annotations:
                    additionalProperties:
                      type: string
                    description: Added to the Deployments and their pods, where the key is free.
                    type: object
                  env:
                    description: Merged by name into each container's.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  envFrom:
                    description: Added to each container's.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Replaces the pods'.
                    nullable: true
                    type: object
                  resources:
                    description: Replaces each container's.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  selector:
                    description: Has no effect.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  tolerations:
                    description: Added.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  volumeMounts:
                    description: Merged by name into each container's.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  volumes:
                    description: Merged by name.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
              installPlanApproval:
                description: "`Automatic`, which is the default, or `Manual`."
                type: string
              name:
                description: The package.
                type: string
              source:
                description: The CatalogSource.
                type: string
              sourceNamespace:
                description: Its namespace.
                type: string
              startingCSV:
                description: The version to install first, by the name of its ClusterServiceVersion.
                type: string
            required:
            - name
            - source
            - sourceNamespace
            type: object
          status:
            description: How far a Subscription has come.
            nullable: true
            properties:
              catalogHealth:
                description: Each catalog that serves this namespace.
                items:
                  description: Whether one catalog is served.
                  properties:
                    catalogSourceRef:
                      description: The CatalogSource.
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
                    healthy:
                      description: Whether it is served.
                      type: boolean
                    lastUpdated:
                      description: When that last changed.
                      format: date-time
                      type: string
                  required:
                  - catalogSourceRef
                  - healthy
                  - lastUpdated
                  type: object
                type: array
              conditions:
                description: What is under way, in the way, or deprecated.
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
              currentCSV:
                description: The ClusterServiceVersion that it is heading for.
                type: string
              installPlanGeneration:
                description: That plan's generation.
                format: int64
                nullable: true
                type: integer
              installPlanRef:
                description: Its latest InstallPlan.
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
              installedCSV:
                description: The latest one that exists.
                type: string
              installplan:
                description: The same, in an older form.
                nullable: true
                properties:
                  apiVersion:
                    description: Its API version.
                    type: string
                  kind:
                    description: Its kind.
                    type: string
                  name:
                    description: Its name.
                    type: string
                  uuid:
                    description: Its UID.
                    type: string
                required:
                - apiVersion
                - kind
                - name
                - uuid
                type: object
              lastUpdated:
                description: When any of this last changed.
                format: date-time
                nullable: true
                type: string
              state:
                description: "`UpgradeAvailable`, `UpgradePending`, `UpgradeFailed` or `AtLatestKnown`."
                type: string
            type: object
        required:
        - spec
        title: Subscription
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
  name: installplans.operators.coreos.com
spec:
  group: operators.coreos.com
  names:
    categories:
    - olm
    kind: InstallPlan
    plural: installplans
    shortNames:
    - ip
    singular: installplan
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterServiceVersionNames[0]
      name: CSV
      type: string
    - jsonPath: .spec.approval
      name: Approval
      type: string
    - jsonPath: .spec.approved
      name: Approved
      type: boolean
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          One step of a connected set of operators. Set spec.approved to let a manual one
          go ahead.
        properties:
          spec:
            description: What is to be installed, and whether it may be.
            properties:
              approval:
                description: Whether it waits for a person.
                enum:
                - Automatic
                - Manual
                type: string
              approved:
                description: Whether it may go ahead.
                type: boolean
              clusterServiceVersionNames:
                description: The ClusterServiceVersions that it makes.
                items:
                  type: string
                type: array
              generation:
                default: 0
                description: Counts up within a namespace.
                format: int64
                type: integer
              source:
                description: Has no effect.
                type: string
              sourceNamespace:
                description: Has no effect.
                type: string
            required:
            - approval
            - approved
            - clusterServiceVersionNames
            type: object
          status:
            description: How far a plan has come, and its steps.
            nullable: true
            properties:
              catalogSources:
                description: The catalogs that it draws on.
                items:
                  type: string
                type: array
              conditions:
                description: "`Installed`."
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
              message:
                description: What stops it.
                type: string
              phase:
                description: "`RequiresApproval`, `Installing`, `Complete` or `Failed`."
                type: string
              plan:
                description: The objects that it makes.
                items:
                  description: One object of a plan.
                  properties:
                    optional:
                      description: Whether it is skipped if the cluster lacks its kind.
                      type: boolean
                    resolving:
                      description: The ClusterServiceVersion that it belongs to.
                      type: string
                    resource:
                      description: The object.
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
                        sourceName:
                          description: The CatalogSource.
                          type: string
                        sourceNamespace:
                          description: Its namespace.
                          type: string
                        version:
                          description: The version of that.
                          type: string
                      required:
                      - group
                      - kind
                      - name
                      - sourceName
                      - sourceNamespace
                      - version
                      type: object
                    status:
                      description: "`Unknown`, and at the end `Created` or `NotCreated`."
                      type: string
                  required:
                  - resolving
                  - resource
                  - status
                  type: object
                type: array
              startTime:
                description: When it began to install.
                format: date-time
                nullable: true
                type: string
            required:
            - catalogSources
            - phase
            type: object
        required:
        - spec
        title: InstallPlan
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
  name: clusterserviceversions.operators.coreos.com
spec:
  group: operators.coreos.com
  names:
    categories:
    - olm
    kind: ClusterServiceVersion
    plural: clusterserviceversions
    shortNames:
    - csv
    - csvs
    singular: clusterserviceversion
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.displayName
      name: Display
      type: string
    - jsonPath: .spec.version
      name: Version
      type: string
    - jsonPath: .spec.release
      name: Release
      type: string
    - jsonPath: .spec.replaces
      name: Replaces
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          One version of one operator. Whoever may create one can gain any right that it
          asks for.
        properties:
          spec:
            description: What an operator is made of. Descriptive fields are stored, and not read.
            properties:
              apiservicedefinitions:
                default: {}
                description: The aggregated APIs that it serves and needs.
                properties:
                  owned:
                    description: Those that it provides.
                    items:
                      description: One version of one kind.
                      properties:
                        containerPort:
                          description: The port that it listens on; 443 if absent.
                          format: int32
                          nullable: true
                          type: integer
                        deploymentName:
                          description: The Deployment that serves an aggregated API.
                          type: string
                        group:
                          description: The API group, where the name does not hold it.
                          type: string
                        kind:
                          description: The kind.
                          type: string
                        name:
                          description: A CRD's name, or else the kind's plural.
                          type: string
                        version:
                          description: The version.
                          type: string
                      required:
                      - kind
                      - version
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  required:
                    description: Those that it needs.
                    items:
                      description: One version of one kind.
                      properties:
                        containerPort:
                          description: The port that it listens on; 443 if absent.
                          format: int32
                          nullable: true
                          type: integer
                        deploymentName:
                          description: The Deployment that serves an aggregated API.
                          type: string
                        group:
                          description: The API group, where the name does not hold it.
                          type: string
                        kind:
                          description: The kind.
                          type: string
                        name:
                          description: A CRD's name, or else the kind's plural.
                          type: string
                        version:
                          description: The version.
                          type: string
                      required:
                      - kind
                      - version
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
              customresourcedefinitions:
                default: {}
                description: The CRDs that it brings and needs.
                properties:
                  owned:
                    description: Those that it provides.
                    items:
                      description: One version of one kind.
                      properties:
                        containerPort:
                          description: The port that it listens on; 443 if absent.
                          format: int32
                          nullable: true
                          type: integer
                        deploymentName:
                          description: The Deployment that serves an aggregated API.
                          type: string
                        group:
                          description: The API group, where the name does not hold it.
                          type: string
                        kind:
                          description: The kind.
                          type: string
                        name:
                          description: A CRD's name, or else the kind's plural.
                          type: string
                        version:
                          description: The version.
                          type: string
                      required:
                      - kind
                      - version
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  required:
                    description: Those that it needs.
                    items:
                      description: One version of one kind.
                      properties:
                        containerPort:
                          description: The port that it listens on; 443 if absent.
                          format: int32
                          nullable: true
                          type: integer
                        deploymentName:
                          description: The Deployment that serves an aggregated API.
                          type: string
                        group:
                          description: The API group, where the name does not hold it.
                          type: string
                        kind:
                          description: The kind.
                          type: string
                        name:
                          description: A CRD's name, or else the kind's plural.
                          type: string
                        version:
                          description: The version.
                          type: string
                      required:
                      - kind
                      - version
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
              displayName:
                description: A name for people.
                type: string
              install:
                description: Its Deployments, and what they may do.
                properties:
                  spec:
                    default:
                      deployments: []
                    description: Its parts.
                    properties:
                      clusterPermissions:
                        description: Rights in the whole cluster.
                        items:
                          description: The rights of one ServiceAccount.
                          properties:
                            rules:
                              default: []
                              description: RBAC rules.
                              items:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            serviceAccountName:
                              description: The account, which is made if it is missing.
                              type: string
                          required:
                          - serviceAccountName
                          type: object
                        type: array
                      deployments:
                        default: []
                        description: The Deployments.
                        items:
                          description: One Deployment.
                          properties:
                            label:
                              additionalProperties:
                                type: string
                              description: Its labels.
                              type: object
                            name:
                              description: Its name.
                              type: string
                            spec:
                              description: Its spec.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - name
                          - spec
                          type: object
                        type: array
                      permissions:
                        description: Rights in its own namespace and in those that it serves.
                        items:
                          description: The rights of one ServiceAccount.
                          properties:
                            rules:
                              default: []
                              description: RBAC rules.
                              items:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            serviceAccountName:
                              description: The account, which is made if it is missing.
                              type: string
                          required:
                          - serviceAccountName
                          type: object
                        type: array
                    type: object
                  strategy:
                    description: "`deployment`."
                    type: string
                required:
                - strategy
                type: object
              installModes:
                description: Which sets of namespaces it can serve.
                items:
                  description: Whether an operator can serve one shape of group.
                  properties:
                    supported:
                      description: Whether it can.
                      type: boolean
                    type:
                      description: "`OwnNamespace`, `SingleNamespace`, `MultiNamespace` or `AllNamespaces`."
                      type: string
                  required:
                  - supported
                  - type
                  type: object
                type: array
              minKubeVersion:
                description: The oldest Kubernetes that it runs on.
                type: string
              nativeAPIs:
                description: The APIs of Kubernetes that it needs.
                items:
                  description: One version of one kind.
                  properties:
                    containerPort:
                      description: The port that it listens on; 443 if absent.
                      format: int32
                      nullable: true
                      type: integer
                    deploymentName:
                      description: The Deployment that serves an aggregated API.
                      type: string
                    group:
                      description: The API group, where the name does not hold it.
                      type: string
                    kind:
                      description: The kind.
                      type: string
                    name:
                      description: A CRD's name, or else the kind's plural.
                      type: string
                    version:
                      description: The version.
                      type: string
                  required:
                  - kind
                  - version
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              replaces:
                description: The ClusterServiceVersion that it follows.
                type: string
              skips:
                description: Others that it may follow.
                items:
                  type: string
                type: array
              version:
                description: Its semantic version.
                type: string
              webhookdefinitions:
                description: Its admission and conversion webhooks.
                items:
                  description: One webhook.
                  properties:
                    admissionReviewVersions:
                      description: The versions of the review that it understands.
                      items:
                        type: string
                      type: array
                    containerPort:
                      description: The Service's port; 443 if absent.
                      format: int32
                      nullable: true
                      type: integer
                    conversionCRDs:
                      description: The CRDs that it converts.
                      items:
                        type: string
                      type: array
                    deploymentName:
                      default: ""
                      description: The Deployment that serves it.
                      type: string
                    failurePolicy:
                      description: What becomes of a request if it does not answer.
                      nullable: true
                      type: string
                    generateName:
                      description: Its name, and the start of its configuration's.
                      type: string
                    matchPolicy:
                      description: Whether it also sees other versions than its rules name.
                      nullable: true
                      type: string
                    objectSelector:
                      description: The objects that it sees, by label.
                      nullable: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    reinvocationPolicy:
                      description: Whether a mutating one is called again after others.
                      nullable: true
                      type: string
                    rules:
                      description: The requests that it sees.
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    sideEffects:
                      description: Whether it has effects beyond its answer.
                      type: string
                    targetPort:
                      description: The pods' port, if that is another.
                      nullable: true
                      x-kubernetes-int-or-string: true
                    timeoutSeconds:
                      description: How long it may take.
                      format: int32
                      nullable: true
                      type: integer
                    type:
                      description: What it does.
                      enum:
                      - ValidatingAdmissionWebhook
                      - MutatingAdmissionWebhook
                      - ConversionWebhook
                      type: string
                    webhookPath:
                      description: The path of its URL.
                      nullable: true
                      type: string
                  required:
                  - admissionReviewVersions
                  - generateName
                  - sideEffects
                  - type
                  type: object
                type: array
            required:
            - displayName
            - install
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: How far a ClusterServiceVersion has come, and how it got there.
            nullable: true
            properties:
              certsLastUpdated:
                description: When its certificates were made.
                format: date-time
                nullable: true
                type: string
              certsRotateAt:
                description: When they will be replaced.
                format: date-time
                nullable: true
                type: string
              conditions:
                description: The last 20 changes of phase or reason.
                items:
                  description: One change of phase or reason.
                  properties:
                    lastTransitionTime:
                      description: When the phase began.
                      format: date-time
                      nullable: true
                      type: string
                    lastUpdateTime:
                      description: When it happened.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      description: Why, in a sentence.
                      type: string
                    phase:
                      default: Unknown
                      description: The phase.
                      nullable: true
                      type: string
                    reason:
                      description: Why, in a word.
                      type: string
                  type: object
                type: array
              lastTransitionTime:
                description: When the phase last changed.
                format: date-time
                nullable: true
                type: string
              lastUpdateTime:
                description: When any of this last changed.
                format: date-time
                nullable: true
                type: string
              message:
                description: Why, in a sentence.
                type: string
              phase:
                default: Unknown
                description: "`Pending`, `InstallReady`, `Installing`, `Succeeded`, `Failed`, `Replacing` or `Deleting`."
                nullable: true
                type: string
              reason:
                description: Why, in a word.
                type: string
              requirementStatus:
                description: What it needs of the cluster.
                items:
                  description: One thing that an operator needs of the cluster.
                  properties:
                    group:
                      description: Its API group.
                      type: string
                    kind:
                      description: Its kind.
                      type: string
                    message:
                      description: The same, in a sentence.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    status:
                      description: "`Present`, `NotPresent` or `PresentNotSatisfied`."
                      type: string
                    version:
                      description: The version of that.
                      type: string
                  required:
                  - group
                  - kind
                  - message
                  - name
                  - status
                  - version
                  type: object
                type: array
            type: object
        required:
        - spec
        title: ClusterServiceVersion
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
  name: operatorgroups.operators.coreos.com
spec:
  group: operators.coreos.com
  names:
    categories:
    - olm
    kind: OperatorGroup
    plural: operatorgroups
    shortNames:
    - og
    singular: operatorgroup
  scope: Namespaced
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        description: >-
          Says which namespaces the operators beside it serve, and with whose rights they
          are installed. A namespace with operators has exactly one.
        properties:
          spec:
            description: >-
              Which namespaces the operators beside it serve. With neither a list nor a
              selector, all.
            properties:
              selector:
                description: The namespaces, by label.
                nullable: true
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
              serviceAccountName:
                description: A ServiceAccount of this namespace, whose rights limit what can be installed.
                type: string
              staticProvidedAPIs:
                description: >-
                  Whether the annotation `olm.providedAPIs` is set by hand, and lists all that
                  may be provided.
                type: boolean
              targetNamespaces:
                description: The namespaces, by name. This outranks the selector.
                items:
                  type: string
                type: array
              upgradeStrategy:
                description: "`TechPreviewUnsafeFailForward` lets any number of failed versions in a row be passed."
                type: string
            type: object
          status:
            description: What a group has come to.
            nullable: true
            properties:
              conditions:
                description: What is wrong with it.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              lastUpdated:
                description: When any of this last changed.
                format: date-time
                nullable: true
                type: string
              namespaces:
                description: Its targets. All namespaces are written as one empty name.
                items:
                  type: string
                type: array
              serviceAccountRef:
                description: Its ServiceAccount.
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
            type: object
        title: OperatorGroupSchema
        type: object
    served: true
    storage: true
    subresources:
      status: {}
  - name: v1alpha2
    schema:
      openAPIV3Schema:
        description: >-
          Says which namespaces the operators beside it serve, and with whose rights they
          are installed. A namespace with operators has exactly one.
        properties:
          spec:
            description: >-
              Which namespaces the operators beside it serve. With neither a list nor a
              selector, all.
            properties:
              selector:
                description: The namespaces, by label.
                nullable: true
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
              serviceAccountName:
                description: A ServiceAccount of this namespace, whose rights limit what can be installed.
                type: string
              staticProvidedAPIs:
                description: >-
                  Whether the annotation `olm.providedAPIs` is set by hand, and lists all that
                  may be provided.
                type: boolean
              targetNamespaces:
                description: The namespaces, by name. This outranks the selector.
                items:
                  type: string
                type: array
              upgradeStrategy:
                description: "`TechPreviewUnsafeFailForward` lets any number of failed versions in a row be passed."
                type: string
            type: object
          status:
            description: What a group has come to.
            nullable: true
            properties:
              conditions:
                description: What is wrong with it.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              lastUpdated:
                description: When any of this last changed.
                format: date-time
                nullable: true
                type: string
              namespaces:
                description: Its targets. All namespaces are written as one empty name.
                items:
                  type: string
                type: array
              serviceAccountRef:
                description: Its ServiceAccount.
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
            type: object
        title: OperatorGroupSchema
        type: object
    served: true
    storage: false
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: operatorconditions.operators.coreos.com
spec:
  group: operators.coreos.com
  names:
    categories:
    - olm
    kind: OperatorCondition
    plural: operatorconditions
    shortNames:
    - condition
    singular: operatorcondition
  scope: Namespaced
  versions:
  - name: v2
    schema:
      openAPIV3Schema:
        description: >-
          What an operator says of itself. While Upgradeable is not True, its next
          version waits.
        properties:
          spec:
            description: What an operator says of itself.
            properties:
              conditions:
                description: The operator's conditions.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              deployments:
                description: The operator's Deployments.
                items:
                  type: string
                type: array
              overrides:
                description: An administrator's conditions, which outrank the operator's.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              serviceAccounts:
                description: Its ServiceAccounts, which may write this object.
                items:
                  type: string
                type: array
            type: object
          status:
            description: The conditions that have been seen.
            nullable: true
            properties:
              conditions:
                description: The operator's conditions, each with the generation in which it was seen.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            type: object
        required:
        - spec
        title: OperatorCondition
        type: object
    served: true
    storage: true
    subresources:
      status: {}
  - name: v1
    schema:
      openAPIV3Schema:
        description: >-
          What an operator says of itself. While Upgradeable is not True, its next
          version waits.
        properties:
          spec:
            description: What an operator says of itself.
            properties:
              conditions:
                description: The operator's conditions.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              deployments:
                description: The operator's Deployments.
                items:
                  type: string
                type: array
              overrides:
                description: An administrator's conditions, which outrank the operator's.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              serviceAccounts:
                description: Its ServiceAccounts, which may write this object.
                items:
                  type: string
                type: array
            type: object
          status:
            description: The conditions that have been seen.
            nullable: true
            properties:
              conditions:
                description: The operator's conditions, each with the generation in which it was seen.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            type: object
        required:
        - spec
        title: OperatorCondition
        type: object
    served: true
    storage: false
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: packagemanifests.packages.operators.coreos.com
spec:
  group: packages.operators.coreos.com
  names:
    kind: PackageManifest
    plural: packagemanifests
    singular: packagemanifest
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.catalogSourceDisplayName
      name: Catalog
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: A package that a catalog offers. boatswain writes these.
        properties:
          spec:
            description: "Empty: a PackageManifest is all status."
            type: object
          status:
            description: A package, and where it comes from.
            nullable: true
            properties:
              catalogSource:
                default: ""
                description: The CatalogSource.
                type: string
              catalogSourceDisplayName:
                default: ""
                description: Its name for people.
                type: string
              catalogSourceNamespace:
                default: ""
                description: Its namespace.
                type: string
              catalogSourcePublisher:
                default: ""
                description: Who makes it.
                type: string
              channels:
                default: []
                description: Each has a `name`, its `currentCSV` with a `currentCSVDesc`, and its `entries`.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              defaultChannel:
                default: ""
                description: The channel of a Subscription that names none.
                type: string
              deprecation:
                description: A `message`, if the package is deprecated.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              packageName:
                default: ""
                description: The name to subscribe to.
                type: string
              provider:
                description: "Who makes the package: a `name`."
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
        required:
        - spec
        title: PackageManifest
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
    rbac.authorization.k8s.io/aggregate-to-view: "true"
  name: boatswain:view-operators
rules:
- apiGroups:
  - operators.coreos.com
  - packages.operators.coreos.com
  resources:
  - "*"
  verbs:
  - get
  - list
  - watch
