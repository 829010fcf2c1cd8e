# For promtool. In each case all is well for an hour, and then it is not.
rule_files: [../deploy/chart/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'boatswain_leader{pod="a"}', values: 1+0x60 0+0x60}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertname="BoatswainNoLeader", alertstate="firing"})', eval_time: 59m, exp_samples: []}
      - {expr: 'count(ALERTS{alertname="BoatswainNoLeader", alertstate="firing"})', eval_time: 119m, exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'boatswain_blocked{kind="Host",reason="Unreachable"}', values: 0+0x60 2+0x60}
      - {series: 'boatswain_blocked{kind="Host",reason="Paused"}', values: 1+0x60 1+0x60}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertname="BoatswainBlocked", alertstate="firing"})', eval_time: 59m, exp_samples: []}
      - {expr: 'count(ALERTS{alertname="BoatswainBlocked", alertstate="firing"})', eval_time: 119m, exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'boatswain_reconciles_total{controller="a",result="ok"}', values: 0+5x60 300+0x60}
      - {series: 'boatswain_reconciles_total{controller="a",result="error"}', values: 0+1x120}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertname="BoatswainReconcilesFailing", alertstate="firing"})', eval_time: 59m, exp_samples: []}
      - {expr: 'count(ALERTS{alertname="BoatswainReconcilesFailing", alertstate="firing"})', eval_time: 119m, exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'boatswain_cloud_inventory_timestamp_seconds{account="a",region="b"}', values: 0+60x60 3600+0x60}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertname="BoatswainCloudUnseen", alertstate="firing"})', eval_time: 59m, exp_samples: []}
      - {expr: 'count(ALERTS{alertname="BoatswainCloudUnseen", alertstate="firing"})', eval_time: 119m, exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'mapi_current_pending_csr', values: 0+0x60 1+0x60}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertname="BoatswainCertificatesPending", alertstate="firing"})', eval_time: 59m, exp_samples: []}
      - {expr: 'count(ALERTS{alertname="BoatswainCertificatesPending", alertstate="firing"})', eval_time: 119m, exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'mapi_machinehealthcheck_short_circuit{namespace="n",name="a"}', values: 0+0x60 1+0x60}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertname="BoatswainRepairsHalted", alertstate="firing"})', eval_time: 59m, exp_samples: []}
      - {expr: 'count(ALERTS{alertname="BoatswainRepairsHalted", alertstate="firing"})', eval_time: 119m, exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'boatswain_subnets{state="free"}', values: 50+0x60 5+0x60}
      - {series: 'boatswain_subnets{state="used"}', values: 50+0x60 95+0x60}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertname="BoatswainSubnetsLow", alertstate="firing"})', eval_time: 59m, exp_samples: []}
      - {expr: 'count(ALERTS{alertname="BoatswainSubnetsLow", alertstate="firing"})', eval_time: 119m, exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'cluster_operator_conditions{name="version",condition="Failing"}', values: 0+0x60 1+0x60}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertname="BoatswainReleaseFailing", alertstate="firing"})', eval_time: 59m, exp_samples: []}
      - {expr: 'count(ALERTS{alertname="BoatswainReleaseFailing", alertstate="firing"})', eval_time: 119m, exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'csv_abnormal{namespace="n",name="a",phase="Failed"}', values: _x60 1+0x60}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertname="BoatswainOperatorFailed", alertstate="firing"})', eval_time: 59m, exp_samples: []}
      - {expr: 'count(ALERTS{alertname="BoatswainOperatorFailed", alertstate="firing"})', eval_time: 119m, exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'metallb_allocator_addresses_in_use_total{pool="a"}', values: 8+0x60 16+0x60}
      - {series: 'metallb_allocator_addresses_total{pool="a"}', values: 16+0x60 16+0x60}
      - {series: 'metallb_allocator_addresses_in_use_total{pool="one"}', values: 1+0x60 1+0x60}
      - {series: 'metallb_allocator_addresses_total{pool="one"}', values: 1+0x60 1+0x60}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertname="BoatswainAddressesLow", alertstate="firing"})', eval_time: 59m, exp_samples: []}
      - {expr: 'count(ALERTS{alertname="BoatswainAddressesLow", alertstate="firing"})', eval_time: 119m, exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'metallb_bgp_session_up{peer="a",instance="b"}', values: 1+0x60 0+0x60}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertname="BoatswainBgpSessionDown", alertstate="firing"})', eval_time: 59m, exp_samples: []}
      - {expr: 'count(ALERTS{alertname="BoatswainBgpSessionDown", alertstate="firing"})', eval_time: 119m, exp_samples: [{value: 1}]}
