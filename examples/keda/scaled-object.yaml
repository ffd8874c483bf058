apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: wheelcron
spec:
  scaleTargetRef:
    name: wheelcron  # the Deployment whose pods run `wheelcron run --store ... --workers 4`
  minReplicaCount: 1  # the metric knows nothing of retries and manual runs, and they need a replica
  maxReplicaCount: 16
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          # The metric falls as soon as a peak is due, while its runs are still going.
          stabilizationWindowSeconds: 600
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        # Every replica reports the need of the whole store, so this is max and not sum.
        query: max(wheelcron_workers_needed{within="10"})
        threshold: "4"  # the workers of one pod
        ignoreNullValues: "false"  # a missing figure is an error, and not a need of 0
