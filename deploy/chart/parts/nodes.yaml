# `make docs` makes this from `boatswain install --print`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: cloudaccounts.boatswain.dev
spec:
  group: boatswain.dev
  names:
    categories:
    - boatswain
    kind: CloudAccount
    plural: cloudaccounts
    singular: cloudaccount
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.provider
      name: Provider
      type: string
    - jsonPath: .status.account
      name: Account
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.blockers[0].reason
      name: Blocked
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          One account of one cloud, in which Nodes' VMs may be. Deleting it deletes no
          Node.
        properties:
          spec:
            description: Where to look for Nodes' VMs, and as whom.
            properties:
              credentialsSecret:
                description: The credentials. Without them, boatswain starts from its own identity.
                nullable: true
                properties:
                  name:
                    description: Its name.
                    type: string
                required:
                - name
                type: object
              endpoint:
                description: The URL to call in place of the cloud's own.
                nullable: true
                type: string
              provider:
                description: "`aws` or `azure`."
                type: string
              regions:
                description: The regions to look in.
                items:
                  type: string
                maxItems: 64
                minItems: 1
                type: array
              role:
                description: An AWS role to assume from there.
                nullable: true
                properties:
                  arn:
                    description: Its ARN.
                    type: string
                  externalID:
                    description: What its trust policy asks for as `sts:ExternalId`.
                    nullable: true
                    type: string
                required:
                - arn
                type: object
            required:
            - provider
            - regions
            type: object
          status:
            description: Who boatswain is in the account, and how its inventory stands.
            nullable: true
            properties:
              account:
                description: >-
                  The AWS account or Azure subscription, as the cloud names it. It is recorded
                  once.
                nullable: true
                type: string
              blockers:
                description: What fails.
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
              conditions:
                description: "`Ready`: whether the latest inventory of every region is complete."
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
              observedGeneration:
                description: The generation of the spec that this answers.
                format: int64
                nullable: true
                type: integer
              principal:
                description: The user, role or application that the cloud takes boatswain for.
                nullable: true
                type: string
              regions:
                description: The last complete inventory of each region that has had one.
                items:
                  description: The last complete inventory of one region.
                  properties:
                    lastInventory:
                      description: >-
                        When it was taken. An inventory that changes nothing else in this status is not
                        written down.
                      format: date-time
                      type: string
                    name:
                      description: The region.
                      type: string
                    vms:
                      description: How many VMs it found, the cluster's or not.
                      format: uint32
                      minimum: 0.0
                      type: integer
                  required:
                  - lastInventory
                  - name
                  - vms
                  type: object
                type: array
            type: object
        required:
        - spec
        title: CloudAccount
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
  - ""
  resources:
  - nodes
  verbs:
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
- apiGroups:
  - boatswain.dev
  resources:
  - cloudaccounts
  - hosts
  verbs:
  - list
  - watch
- apiGroups:
  - boatswain.dev
  resources:
  - cloudaccounts/status
  verbs:
  - update
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - cloud-controller-manager
  resources:
  - leases
  verbs:
  - list
  - watch
- apiGroups:
  - machine.openshift.io
  resources:
  - machines
  verbs:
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
  namespace: boatswain-system
rules:
- apiGroups:
  - ""
  resourceNames:
  - disruption-budget
  resources:
  - configmaps
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - list
  - watch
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
