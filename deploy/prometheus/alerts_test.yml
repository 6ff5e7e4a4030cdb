# promtool test rules alerts_test.yml: each alert is quiet at first, and fires once its cause has lasted.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="hshaserver"}', values: 1x10 0x20}
    alert_rule_test:
      - {alertname: HshaDown, eval_time: 11m}
      - alertname: HshaDown
        eval_time: 23m
        exp_alerts:
          - exp_labels: {severity: critical, job: hshaserver}
            exp_annotations: {summary: The server does not answer or has no serving process.}
  - interval: 1m
    input_series:
      - {series: 'hsha_stalled_seconds', values: 0.1x10 3+60x20}
    alert_rule_test:
      - {alertname: HshaStalled, eval_time: 11m}
      - alertname: HshaStalled
        eval_time: 23m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: A reactor is blocked and its connections get no answers.}
  - interval: 1m
    input_series:
      - {series: 'hsha_panics_total', values: 0x15 1x20}
      - {series: 'hsha_process_restarts_total', values: 0x15 1x20}
    alert_rule_test:
      - {alertname: HshaCrashing, eval_time: 15m}
      - alertname: HshaCrashing
        eval_time: 23m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: A serving process died or a handler panicked. The log has the stack.}
  - interval: 1m
    input_series:
      - {series: 'hsha_requests_total', values: 0+1000x40}
      - {series: 'hsha_requests_busy_total', values: 0+8x40}
      - {series: 'hsha_requests_timed_out_total', values: 0x10 0+8x30}
    alert_rule_test:
      - {alertname: HshaFailingRequests, eval_time: 15m}
      - alertname: HshaFailingRequests
        eval_time: 23m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Over 1% of requests are refused as busy or time out.}
  - interval: 1m
    input_series:
      - {series: 'hsha_connections_closed_total{cause="memory_limit"}', values: 0x10 0+60x20}
      - {series: 'hsha_connections_closed_total{cause="normal"}', values: 0+60x40}
    alert_rule_test:
      - {alertname: HshaShortOfMemory, eval_time: 20m}
      - alertname: HshaShortOfMemory
        eval_time: 23m
        exp_alerts:
          - exp_labels: {severity: warning, cause: memory_limit}
            exp_annotations: {summary: Stalled peers keep being closed to make room. See -max-memory and -max-conns.}
  - interval: 1m
    input_series:
      - {series: 'hsha_dropped_packets_total', values: 0x15 1x20}
    alert_rule_test:
      - {alertname: HshaDroppingDatagrams, eval_time: 15m}
      - alertname: HshaDroppingDatagrams
        eval_time: 23m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Datagrams were dropped by a limit or by the kernel.}
  - interval: 1m
    input_series:
      - {series: 'hsha_syslog_sink_healthy{sink="db"}', values: 1x10 0x20}
    alert_rule_test:
      - {alertname: HshaSinkFailing, eval_time: 12m}
      - alertname: HshaSinkFailing
        eval_time: 23m
        exp_alerts:
          - exp_labels: {severity: critical, sink: db}
            exp_annotations: {summary: A sink of the log server commits nothing.}
  - interval: 1m
    input_series:
      - {series: 'hsha_syslog_dropped_total{sink="pager"}', values: 0x15 1x20}
    alert_rule_test:
      - {alertname: HshaSinkDroppingRecords, eval_time: 15m}
      - alertname: HshaSinkDroppingRecords
        eval_time: 23m
        exp_alerts:
          - exp_labels: {severity: warning, sink: pager}
            exp_annotations: {summary: A failing sink has missed records that another has stored.}
