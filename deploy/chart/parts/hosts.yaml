# `make docs` makes this from `boatswain install --print`.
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
  resourceNames:
  - windows-instances
  resources:
  - configmaps
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resourceNames:
  - windows-ssh-host-keys
  resources:
  - configmaps
  verbs:
  - get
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
  resourceNames:
  - kube-system
  resources:
  - namespaces
  verbs:
  - get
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
  - get
  - list
  - watch
- apiGroups:
  - ""
  resourceNames:
  - node-bootstrapper-token
  - windows-machine-config-operator-tls
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resourceNames:
  - windows-exporter
  resources:
  - services
  - endpoints
  verbs:
  - get
  - list
  - watch
  - create
  - patch
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - get
- apiGroups:
  - apps
  resourceNames:
  - windows-machine-config-operator
  resources:
  - deployments
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - boatswain.dev
  resources:
  - hostprofiles
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - boatswain.dev
  resources:
  - hostprofiles/status
  verbs:
  - patch
- apiGroups:
  - boatswain.dev
  resources:
  - hosts
  verbs:
  - create
  - delete
- apiGroups:
  - boatswain.dev
  resources:
  - hosts
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - boatswain.dev
  resources:
  - hosts/status
  verbs:
  - update
- apiGroups:
  - config.openshift.io
  resourceNames:
  - cluster
  resources:
  - infrastructures
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - machineconfiguration.openshift.io
  resourceNames:
  - machine-config-controller
  resources:
  - controllerconfigs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - machineconfiguration.openshift.io
  resources:
  - machineconfigs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - operator.openshift.io
  resourceNames:
  - cluster
  resources:
  - networks
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - boatswain:node-proxier
  resources:
  - clusterrolebindings
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - system:node-proxier
  resources:
  - clusterroles
  verbs:
  - bind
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
  resources:
  - secrets
  verbs:
  - get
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
  - get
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
  resourceNames:
  - kubelet-config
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: boatswain
    app.kubernetes.io/name: boatswain
  name: boatswain:node-proxier
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:node-proxier
