# `promtool test rules alerts_test.yml` checks these. None watches `up`, since a job that finishes is gone too.
groups:
  - name: troupe
    rules:
      # Twice the default cluster.stuck_after, so the job has had its chance to recover. Raise it if evaluations take longer.
      - alert: TroupeStalled
        expr: time() - (troupe_last_step_timestamp_seconds > 0 or troupe_start_timestamp_seconds) > 600
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has made no step for {{ $value | humanizeDuration }}"

      # By pace and not by waiting, since a slow worker is given less and then waits like the others. Lag shows one that
      # computes quickly, but is throttled between steps or is far away.
      - alert: TroupeStraggler
        expr: |
          troupe_worker_micro_batch_seconds
            / on (job, instance) group_left
          quantile by (job, instance) (0.25, troupe_worker_micro_batch_seconds > 0) > 1.5
          or
          rate(troupe_worker_lag_seconds_total[1m]) / sum without (phase) (rate(troupe_worker_seconds_total[1m])) > 0.2
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "worker {{ $labels.slot }} is slower than the others"

      - alert: TroupeRestartLoop
        expr: changes(troupe_worker_restarts_total[15m]) >= 3 or changes(troupe_starts_total[15m]) >= 3
        labels:
          severity: critical
        annotations:
          summary: "{{ if $labels.slot }}worker {{ $labels.slot }}{{ else }}the coordinator{{ end }} keeps being restarted"

      # A step that is not finite is skipped, so a scrape may never see its loss. NaN differs from itself.
      - alert: TroupeNonFiniteLoss
        expr: |
          count by (job, instance) (
            increase(troupe_skipped_steps_total[5m]) > 0 or troupe_loss != troupe_loss or abs(troupe_loss) == Inf
          )
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has a loss or a gradient that is not finite"

      # Six times the default checkpoint.every.
      - alert: TroupeOldCheckpoint
        expr: troupe_checkpoint_age_seconds > 1800 and troupe_step > troupe_checkpoint_step
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has saved nothing for {{ $value | humanizeDuration }}"
