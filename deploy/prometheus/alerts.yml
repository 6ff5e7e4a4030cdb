# Alert rules for hshaserver. They expect the scrape job to be named hshaserver.
groups:
  - name: hshaserver
    rules:
      - alert: HshaDown
        expr: up{job="hshaserver"} == 0 or hsha_processes == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: The server does not answer or has no serving process.}
      - alert: HshaStalled
        expr: hsha_stalled_seconds > 2
        for: 1m
        labels: {severity: critical}
        annotations: {summary: A reactor is blocked and its connections get no answers.}
      - alert: HshaCrashing
        expr: increase(hsha_process_restarts_total[10m]) > 0 or increase(hsha_panics_total[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: A serving process died or a handler panicked. The log has the stack.}
      - alert: HshaFailingRequests
        expr: >-
          (rate(hsha_requests_busy_total[5m]) + rate(hsha_requests_timed_out_total[5m]))
          / rate(hsha_requests_total[5m]) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations: {summary: Over 1% of requests are refused as busy or time out.}
      - alert: HshaShortOfMemory
        expr: increase(hsha_connections_closed_total{cause="memory_limit"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: Stalled peers keep being closed to make room. See -max-memory and -max-conns.}
      - alert: HshaDroppingDatagrams
        expr: increase(hsha_dropped_packets_total[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: Datagrams were dropped by a limit or by the kernel.}
      - alert: HshaSinkFailing
        expr: hsha_syslog_sink_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: A sink of the log server commits nothing.}
      - alert: HshaSinkDroppingRecords
        expr: increase(hsha_syslog_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: A failing sink has missed records that another has stored.}
