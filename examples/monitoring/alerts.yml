# Change job="wheelcron" in the first rule to the name of your scrape job. Every replica gives the
# health of the whole store, so the rules take its maximum.
groups:
  - name: wheelcron
    rules:
      - alert: WheelcronAbsent
        expr: absent(wheelcron_health{job="wheelcron"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No scheduler or dashboard answers the scrape.
      - alert: WheelcronNothingIsFiring
        expr: sum by (job) (wheelcron_firing) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Every replica is dead or on standby.
      - alert: WheelcronCannotFire
        expr: >
          max by (job, problem) (
            wheelcron_problem{problem=~"store_lost|redis_lost|partly_firing|replica_trouble"}
          ) == 2
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Some entries may not be firing: {{ $labels.problem }}. The overview says why."
      - alert: WheelcronLosingRuns
        expr: max by (job) (wheelcron_problem{problem="losing_runs"}) == 2
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: A tenth or more of occurrences are skipped or missed.
      - alert: WheelcronFallingBehind
        expr: max by (job, cause) (wheelcron_oldest_overdue_seconds{cause=~"worker|store|claim|job"}) > 60
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A run has been waiting for {{ $value | humanizeDuration }}. Cause: {{ $labels.cause }}."
      - alert: WheelcronRunsHeldBack
        expr: max by (job, cause) (wheelcron_oldest_overdue_seconds{cause=~"limit|rate|throttle|overlap"}) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A run has been held back for {{ $value | humanizeDuration }}. Cause: {{ $labels.cause }}."
      - alert: WheelcronOccurrencesMissed
        expr: sum by (job) (increase(wheelcron_runs_total{outcome="missed"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Some occurrences got no run, since nothing was firing or none could be claimed.
      - alert: WheelcronJobsFailing
        expr: max by (job) (wheelcron_problem{problem="failing"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A twentieth or more of runs fail.
      - alert: WheelcronReplicaLost
        expr: max by (job) (wheelcron_problem{problem="replica_lost"}) > 0
        labels: {severity: warning}
        annotations:
          summary: A replica went without stopping.
