# Example alert rules for the daemon's metrics, scraped from 127.0.0.1:9350 as the job "monitor".
groups:
  - name: monitor
    rules:
      - alert: MonitorDaemonSilent
        expr: up{job="monitor"} == 0 or time() - monitor_checked_timestamp_seconds > 600
        for: 2m
        annotations:
          summary: The daemon is down or has hung, so no alert is being opened or escalated.
      - alert: MonitorCheckFailing
        expr: monitor_check_ok == 0
        for: 5m
        annotations:
          summary: "The check {{ $labels.check }} is failing. Run `monitor status`."
