# Scrapes a training run on this machine, and through it all of its Ray nodes. docs/guides/admin/monitoring.md has the rest.
global:
  scrape_interval: 5s

scrape_configs:
  - job_name: training
    static_configs:
      - targets: ["127.0.0.1:8081"] # --metrics_port; for a job elsewhere, the host of its rank 0
