# For a job that was started with `--metrics 127.0.0.1:9464`. One target, its coordinator, covers the whole cluster.
global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: troupe
    static_configs:
      - targets: ["127.0.0.1:9464"]
