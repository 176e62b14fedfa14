# Run by `promtool test rules`, from test_monitoring.py.
rule_files: [../../docker/monitoring/alerts.yml]
evaluation_interval: 1m
tests:
  - name: replicas are not summed, and an outage does not resolve a warning but a calm count does
    interval: 1m
    input_series:
      - series: runout_sites{instance="a", task="fire", output="warn", class="yes"}
        values: 0 2 stale _x29 0
      - series: runout_sites{instance="b", task="fire", output="warn", class="yes"}
        values: 0 2 stale
      - series: runout_sites_up{instance="a"}
        values: 1 1 0x29 1
    alert_rule_test:
      - {eval_time: 0m, alertname: RunoutSitesWarned, exp_alerts: []}
      - eval_time: 30m
        alertname: RunoutSitesWarned
        exp_alerts:
          - exp_labels: {severity: critical, task: fire, output: warn, class: "yes"}
            exp_annotations:
              summary: "fire: warn is yes at 2 site(s)."
              sites: /ogc/collections/fire/items?warn=yes
    promql_expr_test:
      - eval_time: 30m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="RunoutSitesWarned"}', value: 1}
          - {labels: '{alertname="RunoutBlind"}', value: 1}
      - {eval_time: 33m, expr: ALERTS, exp_samples: []}

  - name: an old result is an alarm only for a task that gets forecasts, even after a restart
    interval: 1m
    input_series:
      - {series: runout_sites_up, values: 1x200}
      - {series: 'runout_newest_result_age_seconds{task="fire"}', values: 0+60x200}
      - {series: 'runout_newest_result_age_seconds{task="survey"}', values: 0+60x200}
      - {series: 'runout_requests_total{route="/v1/forecast/fire", status="200"}', values: 1 stale}
    promql_expr_test:
      - {eval_time: 170m, expr: ALERTS, exp_samples: []}
      - eval_time: 190m
        expr: count by (alertname, task) (ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{alertname="RunoutForecastsStopped", task="fire"}', value: 1}]

  - name: each of the other alerts fires on its cause
    interval: 1m
    input_series:
      - {series: runout_sites_up, values: 1x20}
      - {series: 'runout_sites{task="gullies", output="risk_grade", class="extreme"}', values: 1x20}
      - {series: 'runout_sites{task="gullies", output="risk_grade", class="low"}', values: 9x20}
      - {series: 'runout_sites_by_status{task="fire", status="stale"}', values: 3x20}
      - {series: 'runout_sites_by_status{task="fire", status="in_range"}', values: 9x20}
      - {series: 'up{job="runout", instance="b"}', values: 0x20}
      - {series: runout_broken_models, values: 1x20}
      - {series: 'runout_requests_total{route="/v1/batch/fire", status="200"}', values: 0+9x20}
      - {series: 'runout_requests_total{route="/v1/batch/fire", status="503"}', values: 0+1x20}
    promql_expr_test:
      - eval_time: 15m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="RunoutSitesGradedHigh"}', value: 1}
          - {labels: '{alertname="RunoutSitesUnwatched"}', value: 1}
          - {labels: '{alertname="RunoutReplicaDown"}', value: 1}
          - {labels: '{alertname="RunoutModelBroken"}', value: 1}
          - {labels: '{alertname="RunoutFailing"}', value: 1}
