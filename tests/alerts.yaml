# For `promtool test rules`. Samples are a minute apart, and ALERTS lists every alert, so a stray one fails a test too.
rule_files: [../deploy/chart/alerts.yaml]
tests:
  - name: a leader, a standby and a rollout that waits for its window raise nothing
    interval: 1m
    input_series:
      - {series: 'usher_leader{pod="a"}', values: 1x300}
      - {series: 'usher_synced{pod="a"}', values: 0x3 1x296}
      - {series: 'usher_standstill{pod="a"}', values: 0x300}
      - {series: 'usher_leader{pod="b"}', values: 0x300}
      - {series: 'usher_synced{pod="b"}', values: 0x300}
      - {series: 'usher_plan_state{plan="os", state="waiting"}', values: 1x300}
      - {series: 'usher_plan_state{plan="os", state="stopped"}', values: 0x300}
      - {series: 'usher_plan_nodes{plan="os", state="pending"}', values: 5x300}
      - {series: 'usher_plan_nodes{plan="os", state="under_way"}', values: 0x300}
      - {series: 'usher_plan_nodes{plan="os", state="failed"}', values: 0x300}
      - {series: 'usher_plan_deadlocked{plan="os"}', values: 0x300}
      - {series: 'usher_plan_last_progress_timestamp_seconds{plan="os"}', values: 0x300}
      - {series: 'usher_policy_state{policy="trial", mode="shadow", state="broken"}', values: 1x300}
      - {series: 'usher_policy_errors_total{policy="calm"}', values: 0x300}
    promql_expr_test:
      - {expr: &firing 'count by (alertname, plan, policy) (ALERTS{alertstate="firing"})', eval_time: 9m, exp_samples: []}
      - {expr: *firing, eval_time: 5h, exp_samples: []}

  - name: a reboot of the controller's node is borne, and a longer absence is not
    interval: 1m
    input_series:
      - {series: usher_leader, values: 1 stale _x8 1x10 0x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - {expr: *firing, eval_time: 40m, exp_samples: [{labels: '{alertname="UsherAbsent"}', value: 1}]}

  - name: a leader that stands still or is never synced
    interval: 1m
    input_series:
      - {series: usher_leader, values: 1x60}
      - {series: usher_synced, values: 0x19 1x40}
      - {series: usher_standstill, values: 0x39 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m, exp_samples: &standstill [{labels: '{alertname="UsherStandstill"}', value: 1}]}
      - {expr: *firing, eval_time: 30m, exp_samples: []}
      - {expr: *firing, eval_time: 55m, exp_samples: *standstill}

  - name: each trouble names its Plan or policy, and ends when it does
    interval: 1m
    input_series:
      - {series: usher_leader, values: 1x90}
      - {series: 'usher_plan_nodes{plan="a", state="failed"}', values: 2x29 0x60}
      - {series: 'usher_plan_state{plan="b", state="stopped"}', values: 1x29 0x60}
      - {series: 'usher_plan_state{plan="c", state="invalid"}', values: 1x29 0x60}
      - {series: 'usher_plan_deadlocked{plan="d"}', values: 1x29 0x60}
      - {series: 'usher_policy_state{policy="e", mode="enforce", state="broken"}', values: 1x29 0x60}
      - {series: 'usher_policy_errors_total{policy="f"}', values: 0x9 1x80}
      - {series: 'usher_job_pod_failures_total{plan="g"}', values: 0x14 1 2 3x74}
      - {series: 'usher_job_pod_failures_total{plan="once"}', values: 0x14 1x75}
      - {series: 'usher_history_writes_total{result="error"}', values: 0+10x29 290x60}
      - {series: 'usher_notifier_failing{notifier="h"}', values: 1x29 0x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="UsherNodeFailed", plan="a"}', value: 1}
          - {labels: '{alertname="UsherPodsFailing", plan="g"}', value: 1}
          - {labels: '{alertname="UsherPlanStopped", plan="b"}', value: 1}
          - {labels: '{alertname="UsherPlanStopped", plan="c"}', value: 1}
          - {labels: '{alertname="UsherDeadlock", plan="d"}', value: 1}
          - {labels: '{alertname="UsherPolicyBroken", policy="e"}', value: 1}
          - {labels: '{alertname="UsherPolicyErrors", policy="f"}', value: 1}
          - {labels: '{alertname="UsherHistoryFailing"}', value: 1}
          - {labels: '{alertname="UsherNotifierFailing"}', value: 1}
      - {expr: *firing, eval_time: 60m, exp_samples: []}
    alert_rule_test:
      - alertname: UsherNodeFailed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, plan: a, state: failed}
            exp_annotations:
              summary: Plan a has failed on 2 of its nodes
              description: A failed node may be cordoned. See `usher status`, then `usher retry` or `usher skip`.

  - name: of two rollouts under way, only the one that has not moved for hours has stalled
    interval: 1m
    input_series:
      - {series: usher_leader, values: 1x240}
      - {series: 'usher_plan_nodes{plan="moves", state="under_way"}', values: 1x240}
      - {series: 'usher_plan_last_progress_timestamp_seconds{plan="moves"}', values: 0+60x240}
      - {series: 'usher_plan_nodes{plan="stuck", state="under_way"}', values: 1x240}
      - {series: 'usher_plan_last_progress_timestamp_seconds{plan="stuck"}', values: 0x240}
    promql_expr_test:
      - {expr: *firing, eval_time: 3h, exp_samples: []}
      - {expr: *firing, eval_time: 4h, exp_samples: [{labels: '{alertname="UsherRolloutStalled", plan="stuck"}', value: 1}]}
