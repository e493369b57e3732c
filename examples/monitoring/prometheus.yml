# Scrapes the core of this machine. Run `monkey web` once first; docs/guides/admin/monitoring.md has the rest.
global:
  scrape_interval: 15s

scrape_configs:
  - job_name: monkey
    authorization:
      # A copy of ~/.monkey/web.token, or a link to it, beside this file. Prometheus does not expand `~`.
      credentials_file: web.token
    static_configs:
      - targets: ["127.0.0.1:6659"] # the port in the link that `monkey web` prints
