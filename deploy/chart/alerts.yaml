# Prometheus alert rules for usher. tests/alerts.yaml tests them.
groups:
  - name: usher
    rules:
      - alert: UsherAbsent
        expr: absent(usher_leader == 1)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "No usher controller is leading"
          description: "No upgrade moves, and no cordon is lifted. Look at the Deployment system-upgrade-controller and its log."
      - alert: UsherStandstill
        expr: usher_standstill == 1 or (usher_leader == 1 and usher_synced == 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "usher is running but cannot act"
          description: "`kubectl get plans` or the log gives the reason, such as a missing right or an unreadable ledger."
      - alert: UsherNodeFailed
        expr: usher_plan_nodes{state="failed"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Plan {{ $labels.plan }} has failed on {{ $value }} of its nodes"
          description: "A failed node may be cordoned. See `usher status`, then `usher retry` or `usher skip`."
      - alert: UsherPodsFailing
        expr: increase(usher_job_pod_failures_total[10m]) > 1.5
        labels: {severity: warning}
        annotations:
          summary: "The pods of Plan {{ $labels.plan }} keep failing"
          description: "Kubernetes runs its script again and again. See `usher status` and `usher logs`, then `usher skip` or `usher abort`."
      - alert: UsherPlanStopped
        expr: usher_plan_state{state=~"stopped|invalid"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Plan {{ $labels.plan }} is {{ $labels.state }}"
          description: "It starts no node until a person acts. See `usher why {{ $labels.plan }}`."
      - alert: UsherDeadlock
        expr: usher_plan_deadlocked == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Plan {{ $labels.plan }} is in a deadlock"
          description: "`kubectl get plans` names the Plans and policies that wait for each other."
      - alert: UsherRolloutStalled
        expr: >-
          time() - usher_plan_last_progress_timestamp_seconds > 3 * 3600
          and ignoring (state) usher_plan_nodes{state="under_way"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Plan {{ $labels.plan }} has nodes under way, and has not moved for three hours"
          description: "`usher why {{ $labels.plan }}` says what they wait for."
      - alert: UsherPolicyBroken
        expr: usher_policy_state{state="broken", mode="enforce"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Policy {{ $labels.policy }} does not load"
          description: "It holds the Plans that it selects. `usher policy list` gives the cause."
      - alert: UsherPolicyErrors
        expr: increase(usher_policy_errors_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Policy {{ $labels.policy }} traps or runs out of a limit"
          description: "Unless it is a shadow, it holds the Plans that it selects. Their status gives the cause."
      - alert: UsherHistoryFailing
        expr: increase(usher_history_writes_total{result="error"}[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "usher cannot write its history"
          description: "Rollouts go on, and no notification is sent. The controller's log gives the cause."
      - alert: UsherNotifierFailing
        expr: usher_notifier_failing == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Notifier {{ $labels.notifier }} cannot send"
          description: "`usher notify list` gives the cause."
