# Alert rules for Runout. Send them on with Alertmanager or Grafana. See docs/forecasts.md.
groups:
  - name: runout-sites
    rules:
      # Every replica reports the same sites, so they are never summed.
      - record: task_class:runout_sites:max
        expr: max by (task, output, class) (runout_sites)
      - record: task_status:runout_sites_by_status:max
        expr: max by (task, status) (runout_sites_by_status)
      - record: task:runout_newest_result_age_seconds:min
        expr: min by (task) (runout_newest_result_age_seconds)
      # A task is being watched if it was sent a forecast in the last week. A survey's results are always old.
      - record: task:runout_forecast_requests:seen
        expr: >-
          group by (task) (label_replace(
            last_over_time(runout_requests_total{route=~"/v1/forecast/.+"}[7d]),
            "task", "$1", "route", "/v1/forecast/(.+)"))

      # With last_over_time, an outage does not resolve an alert, which would read as an all-clear.
      - alert: RunoutSitesWarned
        expr: >-
          last_over_time(task_class:runout_sites:max{output=~"warn|overtops", class=~"yes|possibly"}[1d]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.task }}: {{ $labels.output }} is {{ $labels.class }} at {{ $value }} site(s)."
          sites: "/ogc/collections/{{ $labels.task }}/items?{{ $labels.output }}={{ $labels.class }}"
      - alert: RunoutSitesGradedHigh
        expr: >-
          last_over_time(task_class:runout_sites:max{output=~"risk_grade|intensity_class", class=~"high|extreme"}[1d]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.task }}: {{ $labels.output }} is {{ $labels.class }} at {{ $value }} site(s)."
          sites: "/ogc/collections/{{ $labels.task }}/items?{{ $labels.output }}={{ $labels.class }}"
      - alert: RunoutSitesUnwatched
        expr: last_over_time(task_status:runout_sites_by_status:max{status=~"stale|refused"}[1d]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.task }}: the result is {{ $labels.status }} at {{ $value }} site(s)."
          sites: "/ogc/collections/{{ $labels.task }}/items?status={{ $labels.status }}"
      # Three hours suits an hourly forecast. Set it to a few times your own interval.
      - alert: RunoutForecastsStopped
        expr: >-
          last_over_time(task:runout_newest_result_age_seconds:min[1d]) > 3 * 3600
          and on (task) task:runout_forecast_requests:seen
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.task }}: the newest result is {{ $value | humanizeDuration }} old."

  - name: runout-server
    rules:
      - alert: RunoutBlind
        expr: absent(runout_sites_up == 1)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica of Runout can count its sites, so no new warning would be seen.
      - alert: RunoutReplicaDown
        expr: up{job="runout"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} does not answer, or refuses Prometheus's key."
      - alert: RunoutFailing
        expr: >-
          sum(rate(runout_requests_total{status=~"5.."}[10m]))
          / sum(rate(runout_requests_total{route!~"/metrics|/health/.*"}[10m])) > 0.05
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: More than one request in twenty fails.
      - alert: RunoutModelBroken
        expr: max(runout_broken_models) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} model folder(s) cannot be served, and would stop a restart. The log says why."
