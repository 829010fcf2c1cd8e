# The container image, as `make image` builds it. None is published yet.
image: ""
# One pod leads, and the others stand by.
replicas: 2
# Any of hosts, approver, machines, nodes, subnets, releases, operators and balancer, or all.
components: [hosts, approver]
# Where Machines may be. boatswain may read the Secrets there.
machineNamespaces: [openshift-machine-api]
# Where the balancer's configuration and speakers are.
balancerNamespace: metallb-system
# Adds PodMonitors and a PrometheusRule for the Prometheus Operator, and a ConfigMap for Grafana's sidecar.
monitoring: false
# Labels for those, if your Prometheus selects by some.
monitoringLabels: {}
