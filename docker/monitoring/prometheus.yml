# Scrapes Runout and evaluates its alerts. List every replica, and not the proxy in front of them.
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: runout
    authorization:
      # Make it with: runout keys create prometheus --read-only > runout.key
      credentials_file: runout.key
    static_configs:
      - targets: ["127.0.0.1:8000"]
