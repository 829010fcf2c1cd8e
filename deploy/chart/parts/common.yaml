# `make docs` makes this from `boatswain install --print`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: hosts.boatswain.dev
spec:
  group: boatswain.dev
  names:
    categories:
    - boatswain
    kind: Host
    plural: hosts
    singular: host
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.address
      name: Address
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.identity.nodeName
      name: Node
      type: string
    - jsonPath: .status.kubeletVersion
      name: Version
      type: string
    - jsonPath: .spec.profile
      name: Profile
      type: string
    - jsonPath: .status.blockers[0].reason
      name: Blocked
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.blockers[0].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A machine that boatswain joins to the cluster over SSH. Deleting it drains and
          cleans the machine.
        properties:
          spec:
            description: How to reach a machine, and which profile it runs.
            properties:
              abandonAfterSeconds:
                default: 900
                description: |-
                  How long a deleted Host may be silent, on SSH and as a kubelet, before its Node is removed
                  and the machine is left uncleaned.
                format: int32
                minimum: 1.0
                type: integer
              address:
                description: The machine's IP address or DNS name.
                maxLength: 253
                minLength: 1
                type: string
              altNames:
                description: |-
                  More DNS names and addresses that the kubelet's serving certificate may hold, such as those that a
                  cloud adds to the Node.
                items:
                  maxLength: 253
                  minLength: 1
                  type: string
                maxItems: 32
                type: array
              bastion:
                description: A machine to connect through.
                nullable: true
                properties:
                  address:
                    description: Its IP address or DNS name.
                    maxLength: 253
                    minLength: 1
                    type: string
                  hostKey:
                    description: >-
                      Its public host key or fingerprint. Without it, the key seen at first contact
                      is pinned.
                    nullable: true
                    type: string
                  keySecret:
                    description: The Secret with the private key. The default is the Host's.
                    nullable: true
                    properties:
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        minLength: 1
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      namespace:
                        description: boatswain-system, which is the default, or the namespace of the Host's source.
                        maxLength: 63
                        nullable: true
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  port:
                    default: 22
                    description: Its SSH port.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  user:
                    description: The user to log in as. The default is the Host's.
                    nullable: true
                    type: string
                required:
                - address
                type: object
              hostKey:
                description: |-
                  The machine's public host key, as in `ssh_host_ed25519_key.pub`, or its `SHA256:` fingerprint.
                  Without it, the key seen at first contact is pinned.
                nullable: true
                type: string
              keySecret:
                description: The Secret with the private key.
                properties:
                  name:
                    description: The Secret's name.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  namespace:
                    description: boatswain-system, which is the default, or the namespace of the Host's source.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              nodeIP:
                description: |-
                  The Node's address. The default is the one on which the machine accepted the first SSH connection.
                  It is fixed once the join starts.
                nullable: true
                type: string
              nodeName:
                description: >-
                  The Node's name. The default is the machine's host name in lower case. It is
                  fixed once the join starts.
                nullable: true
                type: string
              port:
                default: 22
                description: The SSH port.
                format: int32
                maximum: 65535.0
                minimum: 1.0
                type: integer
              profile:
                default: default
                description: The HostProfile to run.
                type: string
              readyTimeoutSeconds:
                default: 300
                description: >-
                  How long a kubelet has to become Ready after an upgrade, before that is rolled
                  back.
                format: int32
                minimum: 1.0
                type: integer
              source:
                description: |-
                  The object that this Host was made from. It is no owner reference, because garbage collection
                  must never remove a node.
                nullable: true
                properties:
                  kind:
                    description: Its kind.
                    type: string
                  name:
                    description: Its name.
                    type: string
                  namespace:
                    description: Its namespace, from which the Host may also take keys.
                    type: string
                required:
                - kind
                - name
                - namespace
                type: object
              user:
                description: "The user to log in as: root, one who may use sudo without a password, or on Windows an administrator."
                maxLength: 256
                minLength: 1
                type: string
            required:
            - address
            - keySecret
            - user
            type: object
          status:
            description: >-
              What boatswain has recorded about a Host. Each intent is stored here before its
              side effect.
            nullable: true
            properties:
              activity:
                description: What is being done now, in a few words.
                nullable: true
                type: string
              bastionHostKey:
                description: The bastion's pinned host key.
                nullable: true
                properties:
                  endpoint:
                    description: >-
                      The address and port that showed it. Until a join starts, another address is a
                      new first contact.
                    type: string
                  key:
                    description: The public key, in OpenSSH's form.
                    type: string
                required:
                - endpoint
                - key
                type: object
              blockers:
                description: What holds the Host back.
                items:
                  description: One thing that holds an object back.
                  properties:
                    message:
                      description: What is wrong, in a sentence.
                      type: string
                    object:
                      description: The object that is waited on.
                      properties:
                        kind:
                          description: The object's kind, such as `Pod`.
                          type: string
                        name:
                          description: The object's name.
                          type: string
                        namespace:
                          description: Absent for a cluster-scoped object.
                          nullable: true
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                    reason:
                      description: A stable name for this way of being stuck.
                      type: string
                    remedy:
                      description: What a person can do about it.
                      type: string
                  required:
                  - message
                  - object
                  - reason
                  - remedy
                  type: object
                type: array
              bootstrapToken:
                description: The token of the join under way.
                nullable: true
                properties:
                  expires:
                    description: When the cluster stops accepting it. For a shared token, when the approver does.
                    format: date-time
                    type: string
                  id:
                    description: The token's public ID.
                    type: string
                  secretUID:
                    description: The UID of its Secret, once that is known to exist.
                    nullable: true
                    type: string
                  sharedUser:
                    description: |-
                      Set where the cluster has one token for all nodes: the user that it stands for. The ID then only
                      names this join.
                    nullable: true
                    type: string
                required:
                - expires
                - id
                type: object
              conditions:
                description: "`Ready` and `Blocked`."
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
              halted:
                description: >-
                  A profile change that failed here while the Node was not Ready anyway. It binds
                  this Host alone.
                nullable: true
                properties:
                  host:
                    description: The Host on which they failed.
                    type: string
                  message:
                    description: What went wrong.
                    type: string
                  rollout:
                    description: A digest of the settings that failed.
                    type: string
                required:
                - host
                - message
                - rollout
                type: object
              hostKey:
                description: The pinned host key.
                nullable: true
                properties:
                  endpoint:
                    description: >-
                      The address and port that showed it. Until a join starts, another address is a
                      new first contact.
                    type: string
                  key:
                    description: The public key, in OpenSSH's form.
                    type: string
                required:
                - endpoint
                - key
                type: object
              identity:
                description: |-
                  Which machine and Node this is. Recorded before the first change to the machine, so a Host
                  without it has nothing to clean.
                nullable: true
                properties:
                  altNames:
                    description: The other names and addresses that an adopted Node had.
                    items:
                      type: string
                    type: array
                  arch:
                    description: The machine's processor.
                    enum:
                    - amd64
                    - arm64
                    - ppc64le
                    - s390x
                    type: string
                  flavour:
                    description: The kind of cluster that a Windows machine was set up for.
                    enum:
                    - Kubernetes
                    - OpenShift
                    type: string
                  machineID:
                    description: >-
                      The machine's own ID, which its Node reports too. On Windows it is the system
                      UUID, in lower case.
                    type: string
                  nodeIP:
                    description: The Node's address.
                    type: string
                  nodeName:
                    description: The Node's name.
                    type: string
                  os:
                    description: The machine's operating system.
                    enum:
                    - linux
                    - windows
                    type: string
                required:
                - arch
                - machineID
                - nodeIP
                - nodeName
                - os
                type: object
              kubeletVersion:
                description: The version that the kubelet reports.
                nullable: true
                type: string
              nodeUID:
                description: The UID of the Node that the machine registered.
                nullable: true
                type: string
              observedGeneration:
                description: The generation of the spec that this status answers.
                format: int64
                nullable: true
                type: integer
              phase:
                description: Where a Host is in its life.
                enum:
                - Pending
                - Joining
                - Joined
                - Upgrading
                - Removing
                nullable: true
                type: string
              revision:
                description: A digest of the files and images that the machine runs.
                nullable: true
                type: string
              silentSince:
                description: Since when the machine has not answered over SSH.
                format: date-time
                nullable: true
                type: string
              upgrade:
                description: The profile change under way.
                nullable: true
                properties:
                  failure:
                    description: Why it is being rolled back.
                    nullable: true
                    type: string
                  revision:
                    description: The revision that the machine moves to.
                    type: string
                  rollout:
                    description: The profile's rollout that it belongs to.
                    type: string
                  step:
                    description: How far it has come.
                    enum:
                    - Draining
                    - Switching
                    - Finishing
                    - RollingBack
                    type: string
                  wasLagging:
                    description: >-
                      Whether a service beside containerd and the kubelet was failing before. If so,
                      those prove nothing.
                    type: boolean
                  wasReady:
                    description: Whether the Node was Ready before. If not, its kubelet only has to report again.
                    type: boolean
                required:
                - revision
                - rollout
                - step
                - wasReady
                type: object
            type: object
        required:
        - spec
        title: Host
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
  name: hostprofiles.boatswain.dev
spec:
  group: boatswain.dev
  names:
    categories:
    - boatswain
    kind: HostProfile
    plural: hostprofiles
    singular: hostprofile
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.halted.host
      name: Halted-By
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: What a group of hosts runs, and how it is configured.
        properties:
          spec:
            description: >-
              What a group of hosts runs. A change rolls through them under the disruption
              budget.
            properties:
              containerd:
                description: containerd's `config.toml` as an object, merged over boatswain's defaults.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              files:
                description: More files to keep on each host, such as CNI configuration.
                items:
                  description: A text file on a host.
                  properties:
                    content:
                      description: The file's text.
                      type: string
                    mode:
                      description: |-
                        Permission bits, such as `0600` in YAML or 384 in JSON. The default is `0644`. On Windows, a
                        mode that does not let others read leaves the file to SYSTEM and Administrators.
                      format: int32
                      maximum: 511.0
                      minimum: 0.0
                      nullable: true
                      type: integer
                    path:
                      description: >-
                        An absolute path. One that starts with `/` is for Linux hosts, and one with a
                        drive for Windows hosts.
                      maxLength: 1024
                      pattern: ^(/|[A-Za-z]:[\\/])
                      type: string
                  required:
                  - content
                  - path
                  type: object
                maxItems: 128
                type: array
              images:
                description: >-
                  Images that each host pulls before its kubelet starts, unless the kit supplies
                  them.
                items:
                  type: string
                maxItems: 128
                type: array
              kit:
                description: The programs to install.
                properties:
                  artifacts:
                    description: |-
                      One entry for each component, operating system and architecture. Only the kubelet is required:
                      for a component that is left out, the host's own copy is used.
                    items:
                      description: One download.
                      properties:
                        arch:
                          description: The processor that it is for.
                          enum:
                          - amd64
                          - arm64
                          - ppc64le
                          - s390x
                          type: string
                        component:
                          description: What the file is.
                          enum:
                          - kubelet
                          - containerd
                          - runc
                          - cni-plugins
                          - images
                          - kube-proxy
                          - kube-log-runner
                          - hybrid-overlay
                          - windows-exporter
                          - csi-proxy
                          - ecr-credential-provider
                          - cloud-node-manager
                          type: string
                        os:
                          description: The operating system that it is for.
                          enum:
                          - linux
                          - windows
                          type: string
                        sha256:
                          description: The file's SHA-256, in hexadecimal.
                          pattern: ^[0-9a-fA-F]{64}$
                          type: string
                        url:
                          description: "`https://…`, `http://…`, `file:///path`, or `oci://registry/repository` for the blob with this digest."
                          maxLength: 2048
                          pattern: ^(https?://|file:///|oci://)\S+
                          type: string
                      required:
                      - arch
                      - component
                      - os
                      - sha256
                      - url
                      type: object
                    maxItems: 128
                    type: array
                  pullSecret:
                    description: >-
                      A `kubernetes.io/dockerconfigjson` Secret in boatswain-system, for artifacts in
                      a registry.
                    nullable: true
                    type: string
                required:
                - artifacts
                type: object
              kubelet:
                description: KubeletConfiguration fields, merged over the cluster's own.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              labels:
                additionalProperties:
                  type: string
                description: Labels for each Node.
                type: object
              mirrors:
                description: Where to pull images from, in place of their registries.
                items:
                  description: The mirrors of one registry.
                  properties:
                    endpoints:
                      description: The mirrors' URLs, in the order to try them.
                      items:
                        type: string
                      type: array
                    registry:
                      description: The registry that images name, such as `docker.io`, or `_default` for all.
                      type: string
                  required:
                  - endpoints
                  - registry
                  type: object
                maxItems: 128
                type: array
              proxy:
                description: The proxy for containerd and the kubelet.
                nullable: true
                properties:
                  httpProxy:
                    description: The proxy for `http://` requests.
                    nullable: true
                    type: string
                  httpsProxy:
                    description: The proxy for `https://` requests.
                    nullable: true
                    type: string
                  noProxy:
                    description: Names and networks to reach directly. Loopback and the API server always are.
                    items:
                      type: string
                    type: array
                type: object
              taints:
                description: Taints for each Node.
                items:
                  description: A taint on a Node.
                  properties:
                    effect:
                      description: What it does to pods that do not tolerate it.
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      description: The taint's key.
                      type: string
                    value:
                      description: The taint's value.
                      nullable: true
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                type: array
            required:
            - kit
            type: object
          status:
            description: How a profile's rollout stands.
            nullable: true
            properties:
              halted:
                description: >-
                  Set once a change has failed on a host. It binds until the profile changes
                  again.
                nullable: true
                properties:
                  host:
                    description: The Host on which they failed.
                    type: string
                  message:
                    description: What went wrong.
                    type: string
                  rollout:
                    description: A digest of the settings that failed.
                    type: string
                required:
                - host
                - message
                - rollout
                type: object
            type: object
        required:
        - spec
        title: HostProfile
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
    pod-security.kubernetes.io/enforce: restricted
  name: boatswain-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: boatswain
  namespace: boatswain-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: boatswain
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: boatswain
subjects:
- kind: ServiceAccount
  name: boatswain
  namespace: boatswain-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: boatswain
  namespace: boatswain-system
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
  namespace: default
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - get
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: boatswain
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: boatswain
subjects:
- kind: ServiceAccount
  name: boatswain
  namespace: boatswain-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: boatswain
  namespace: boatswain-system
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: boatswain
  template:
    metadata:
      annotations:
        prometheus.io/port: "8080"
        prometheus.io/scrape: "true"
      labels:
        app.kubernetes.io/name: boatswain
    spec:
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - preference:
              matchExpressions:
              - key: node-role.kubernetes.io/control-plane
                operator: Exists
            weight: 50
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: boatswain
              topologyKey: kubernetes.io/hostname
            weight: 100
      containers:
      - args:
        - run
        - --components
        - components-placeholder
        - --listen
        - 0.0.0.0:8080
        - --cache-dir
        - /var/cache/boatswain
        - --balancer-namespace
        - balancer-namespace-placeholder
        - --speaker-image
        - image-placeholder
        command:
        - /usr/bin/boatswain
        env:
        - name: POD_NAME
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.name
        - name: MALLOC_ARENA_MAX
          value: "1"
        - name: SSL_CERT_DIR
          value: /etc/ssl/certs:/etc/boatswain/trusted-ca
        envFrom:
        - secretRef:
            name: environment
            optional: true
        image: image-placeholder
        livenessProbe:
          httpGet:
            path: /healthz
            port: http
          timeoutSeconds: 5
        name: boatswain
        ports:
        - containerPort: 8080
          name: http
          protocol: TCP
        readinessProbe:
          httpGet:
            path: /readyz
            port: http
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 10m
            memory: 32Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /var/cache/boatswain
          name: cache
        - mountPath: /tmp
          name: tmp
        - mountPath: /etc/boatswain/trusted-ca
          name: trusted-ca
          readOnly: true
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: boatswain
      tolerations:
      - effect: NoSchedule
        key: node-role.kubernetes.io/control-plane
        operator: Exists
      - effect: NoSchedule
        key: node-role.kubernetes.io/master
        operator: Exists
      - effect: NoSchedule
        key: node.cloudprovider.kubernetes.io/uninitialized
        operator: Exists
      volumes:
      - emptyDir: {}
        name: cache
      - emptyDir: {}
        name: tmp
      - configMap:
          name: trusted-ca
          optional: true
        name: trusted-ca
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: boatswain
  namespace: boatswain-system
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: boatswain
  unhealthyPodEvictionPolicy: AlwaysAllow
