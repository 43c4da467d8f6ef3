apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: tiphys
spec:
  groups:
    - name: tiphys
      rules:
        - alert: TiphysDown
          expr: absent(tiphys_build_info)
          for: 5m
          labels: { severity: critical }
          annotations:
            summary: No Tiphys sidecar can be scraped
            description: >-
              Apps that name the plugin cannot be rendered. Auto-discovered apps may be taken for
              empty directories and pruned.
        - alert: TiphysRendersFailing
          expr: |
            sum by (project) (increase(tiphys_renders_total{outcome=~"error|timeout"}[30m]))
              / sum by (project) (increase(tiphys_renders_total[30m])) > 0.25
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: Over a quarter of the renders of project {{ $labels.project }} fail
            description: The cause is in each Application's conditions and in the sidecar's log.
        - alert: TiphysRendersSlow
          expr: |
            histogram_quantile(0.95,
              sum by (le) (rate(tiphys_phase_duration_seconds_bucket{phase="total"}[15m]))) > 30
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: Renders are nearing Argo CD's deadline of 60 seconds
            description: The dashboard shows which phase takes the time.
        - alert: TiphysOverloaded
          expr: min_over_time(tiphys_requests_queued[10m]) > 0
          labels: { severity: warning }
          annotations:
            summary: Requests to {{ $labels.pod }} have been queuing for ten minutes
            description: Raise the sidecar's CPU limit, or add repo-server replicas.
        - alert: TiphysRemoteCallsFailing
          expr: |
            sum by (service) (increase(tiphys_remote_calls_total{outcome="error"}[30m]))
              / sum by (service) (increase(tiphys_remote_calls_total[30m])) > 0.5
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: Most calls to {{ $labels.service }} fail
            description: Check the sidecar's identity, its credentials and the network.
        - alert: TiphysConfigRejected
          expr: tiphys_config_valid == 0
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: The configuration file of {{ $labels.pod }} has an error
            description: The last good one stays in force, but the sidecar would not start again.
        - alert: TiphysSandboxMissing
          # Port rules need Linux 6.7, which many nodes lack. Where yours have it, write part=~"files|tcp".
          expr: tiphys_sandbox_enforced{part="files"} == 0
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: The sandbox of {{ $labels.pod }} does not restrict {{ $labels.part }}
            description: A helmfile there may reach the sidecar's keys. Use a node with a newer kernel.
