# Prometheus rules. An alert on a component that does not run stays silent.
groups:
  - name: boatswain
    rules:
      - alert: BoatswainNoLeader
        expr: absent(boatswain_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No boatswain process leads, so nothing is joined, healed or approved."
          remedy: "Look at the pods in boatswain-system."
      - alert: BoatswainBlocked
        expr: max by (kind, reason) (boatswain_blocked{reason!~"Paused|ApprovalRequired|UpstreamRunning"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of the kind {{ $labels.kind }} wait, for {{ $labels.reason }}."
          remedy: "Run `boatswain why`."
      - alert: BoatswainReconcilesFailing
        expr: sum by (controller) (rate(boatswain_reconciles_total{result="error"}[10m])) / sum by (controller) (rate(boatswain_reconciles_total[10m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Most reconciles of {{ $labels.controller }} fail."
          remedy: "Run `boatswain why`, and read the leader's log."
      - alert: BoatswainCloudUnseen
        expr: time() - max by (account, region) (boatswain_cloud_inventory_timestamp_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.account }} has not listed its VMs in {{ $labels.region }} for ten minutes, so no dead Node there is removed."
          remedy: "Run `boatswain why cloudaccount/{{ $labels.account }}`."
      - alert: BoatswainCertificatesPending
        expr: max(mapi_current_pending_csr) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of the kubelets' certificate requests are not approved."
          remedy: "Run `boatswain why`."
      - alert: BoatswainRepairsHalted
        expr: max by (namespace, name) (mapi_machinehealthcheck_short_circuit) == 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "So many Machines are unhealthy that the check {{ $labels.name }} repairs none."
          remedy: "Run `boatswain why -n {{ $labels.namespace }} mhc/{{ $labels.name }}`."
      - alert: BoatswainSubnetsLow
        expr: sum(boatswain_subnets{state="free"}) / sum(boatswain_subnets) < 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Less than a tenth of the subnets for Nodes is free."
          remedy: "Add a range to the ClusterNetwork."
      - alert: BoatswainReleaseFailing
        expr: max(cluster_operator_conditions{name="version", condition="Failing"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The release cannot be applied."
          remedy: "Run `boatswain why clusterversion/version`."
      - alert: BoatswainOperatorFailed
        expr: max by (namespace, name) (csv_abnormal{phase="Failed"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The operator {{ $labels.name }} has failed."
          remedy: "Run `boatswain why -n {{ $labels.namespace }} csv/{{ $labels.name }}`."
      - alert: BoatswainAddressesLow
        expr: max by (pool) (metallb_allocator_addresses_in_use_total / (metallb_allocator_addresses_total > 1)) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Less than a tenth of the pool {{ $labels.pool }} is free."
          remedy: "Add addresses to the IPAddressPool."
      - alert: BoatswainBgpSessionDown
        expr: min by (peer, instance) (metallb_bgp_session_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The speaker at {{ $labels.instance }} has no session with {{ $labels.peer }}."
          remedy: "Run `boatswain why`."
