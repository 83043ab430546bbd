groups:
  - name: warmscaler
    rules:
      - alert: WarmscalerHasNoLeader
        expr: absent(warmscaler_leader == 1)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No replica holds terminations or fences warming nodes.
      - alert: WarmscalerCannotReadAWS
        expr: warmscaler_snapshot_age_seconds > 120
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pod }} last listed the groups {{ $value | humanizeDuration }} ago."
      # increase() alone would miss a series that starts at 1.
      - alert: WarmscalerIsDeniedByIAM
        expr: sum by (action) (warmscaler_aws_requests_total{result="denied"} unless warmscaler_aws_requests_total offset 15m or increase(warmscaler_aws_requests_total{result="denied"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "AWS denies {{ $labels.action }}. Add it to the IAM policy."
      - alert: WarmscalerIsThrottled
        expr: sum(rate(warmscaler_aws_requests_total{result="throttled"}[5m])) / sum(rate(warmscaler_aws_requests_total[5m])) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "AWS throttles {{ $value | humanizePercentage }} of the requests."
      - alert: WarmscalerGroupCannotGrow
        expr: max by (node_group) (warmscaler_node_group_unfilled) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node_group }} is {{ $value }} instances short. `warmscaler status` shows the failure."
      - alert: WarmscalerLeavesGroupsOut
        expr: max(warmscaler_groups_left_out) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} groups are not scaled. `warmscaler doctor` says why."
      - alert: WarmscalerReleasedBeforeDetach
        expr: sum by (outcome) (warmscaler_termination_releases_total{outcome=~"deadline|stuck|lost"} unless warmscaler_termination_releases_total offset 30m or increase(warmscaler_termination_releases_total{outcome=~"deadline|stuck|lost"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "An instance went with pods or volumes still on it ({{ $labels.outcome }}). Its Node's Events name them."
