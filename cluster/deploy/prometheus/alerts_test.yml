rule_files:
  - alerts.yml

evaluation_interval: 1m

tests:
  - name: a job is stalled ten minutes after its last step, or after a start without any
    interval: 1m
    input_series:
      - { series: 'troupe_last_step_timestamp_seconds{instance="busy"}', values: 0+60x30 }
      - { series: 'troupe_last_step_timestamp_seconds{instance="stuck"}', values: 0+60x5 300x25 }
      - { series: 'troupe_last_step_timestamp_seconds{instance="unstaffed"}', values: 0x30 }
      - { series: 'troupe_start_timestamp_seconds{instance="busy"}', values: 0x30 }
      - { series: 'troupe_start_timestamp_seconds{instance="stuck"}', values: 0x30 }
      - { series: 'troupe_start_timestamp_seconds{instance="unstaffed"}', values: 0x30 }
    alert_rule_test:
      - { eval_time: 10m, alertname: TroupeStalled }
      - eval_time: 16m
        alertname: TroupeStalled
        exp_alerts:
          - exp_labels: { severity: critical, instance: stuck }
            exp_annotations: { summary: stuck has made no step for 11m 0s }
          - exp_labels: { severity: critical, instance: unstaffed }
            exp_annotations: { summary: unstaffed has made no step for 16m 0s }

  - name: a straggler is slow for long, and beside the workers of its own job that have a pace
    interval: 1m
    input_series:
      - { series: 'troupe_worker_micro_batch_seconds{instance="a",slot="0"}', values: 0.1x20 }
      - { series: 'troupe_worker_micro_batch_seconds{instance="a",slot="1"}', values: 0.1x4 0.3x15 }
      - { series: 'troupe_worker_micro_batch_seconds{instance="a",slot="2"}', values: 0x20 }
      - { series: 'troupe_worker_micro_batch_seconds{instance="b",slot="0"}', values: 2x20 }
      - { series: 'troupe_worker_micro_batch_seconds{instance="b",slot="1"}', values: 2.2x8 9 9 2.2x9 }
    alert_rule_test:
      - { eval_time: 8m, alertname: TroupeStraggler }
      - eval_time: 10m
        alertname: TroupeStraggler
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, slot: "1" }
            exp_annotations: { summary: worker 1 is slower than the others }

  - name: a straggler may also be late for a fifth of its time
    interval: 15s
    input_series:
      - { series: 'troupe_worker_lag_seconds_total{instance="a",slot="0"}', values: 0+2x40 }
      - { series: 'troupe_worker_lag_seconds_total{instance="a",slot="1"}', values: 0+4x40 }
      - { series: 'troupe_worker_seconds_total{instance="a",slot="0",phase="compute"}', values: 0+5x40 }
      - { series: 'troupe_worker_seconds_total{instance="a",slot="0",phase="wait"}', values: 0+10x40 }
      - { series: 'troupe_worker_seconds_total{instance="a",slot="1",phase="compute"}', values: 0+5x40 }
      - { series: 'troupe_worker_seconds_total{instance="a",slot="1",phase="wait"}', values: 0+10x40 }
    alert_rule_test:
      - eval_time: 8m
        alertname: TroupeStraggler
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, slot: "1" }
            exp_annotations: { summary: worker 1 is slower than the others }

  - name: three restarts in a quarter of an hour are a loop, and one is not
    interval: 1m
    input_series:
      - { series: 'troupe_worker_restarts_total{instance="a",slot="0"}', values: 0 0 1x38 }
      - { series: 'troupe_worker_restarts_total{instance="a",slot="1"}', values: 0 1 1 2 2 3x35 }
      - { series: 'troupe_starts_total{instance="a"}', values: 1x40 }
      - { series: 'troupe_starts_total{instance="b"}', values: 1 _ 2 _ 3 _ 4x34 }
    alert_rule_test:
      - { eval_time: 4m, alertname: TroupeRestartLoop }
      - eval_time: 7m
        alertname: TroupeRestartLoop
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, slot: "1" }
            exp_annotations: { summary: worker 1 keeps being restarted }
          - exp_labels: { severity: critical, instance: b }
            exp_annotations: { summary: the coordinator keeps being restarted }
      - { eval_time: 30m, alertname: TroupeRestartLoop }

  - name: a skipped step, a NaN and an infinity are each not finite
    interval: 1m
    input_series:
      - { series: 'troupe_skipped_steps_total{instance="sound"}', values: 4x5 }
      - { series: 'troupe_loss{instance="sound",split="train"}', values: 2x5 }
      - { series: 'troupe_skipped_steps_total{instance="skips"}', values: 0 0 0 1 1 1 }
      - { series: 'troupe_loss{instance="nan",split="valid"}', values: 2 2 2 NaN NaN NaN }
      - { series: 'troupe_loss{instance="inf",split="train"}', values: 2 2 2 Inf Inf Inf }
    alert_rule_test:
      - { eval_time: 2m, alertname: TroupeNonFiniteLoss }
      - eval_time: 4m
        alertname: TroupeNonFiniteLoss
        exp_alerts:
          - exp_labels: { severity: warning, instance: skips }
            exp_annotations: { summary: skips has a loss or a gradient that is not finite }
          - exp_labels: { severity: warning, instance: nan }
            exp_annotations: { summary: nan has a loss or a gradient that is not finite }
          - exp_labels: { severity: warning, instance: inf }
            exp_annotations: { summary: inf has a loss or a gradient that is not finite }

  - name: a checkpoint is old only if there is newer work to lose
    interval: 1m
    input_series:
      - { series: 'troupe_checkpoint_age_seconds{instance="failing"}', values: 0+60x40 }
      - { series: 'troupe_step{instance="failing"}', values: 100+10x40 }
      - { series: 'troupe_checkpoint_step{instance="failing"}', values: 100x40 }
      - { series: 'troupe_checkpoint_age_seconds{instance="waiting"}', values: 0+60x40 }
      - { series: 'troupe_step{instance="waiting"}', values: 100x40 }
      - { series: 'troupe_checkpoint_step{instance="waiting"}', values: 100x40 }
    alert_rule_test:
      - { eval_time: 30m, alertname: TroupeOldCheckpoint }
      - eval_time: 35m
        alertname: TroupeOldCheckpoint
        exp_alerts:
          - exp_labels: { severity: warning, instance: failing }
            exp_annotations: { summary: failing has saved nothing for 35m 0s }
