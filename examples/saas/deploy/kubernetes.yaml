# Needs the Secret `crm`, with DATABASE_URL. See ../README.md for the order of a deploy.
apiVersion: batch/v1
kind: Job
metadata: {name: crm-migrate, labels: {step: migrate}}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: crm:1
          command: [sh, -c, alembic upgrade head && tenure migrate]
          envFrom: [{secretRef: {name: crm}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: crm-worker}
spec:
  selector: {matchLabels: {app: crm-worker}}
  template:
    metadata: {labels: {app: crm-worker}}
    spec:
      terminationGracePeriodSeconds: 35 # the drain, and ten seconds more
      containers:
        - name: worker
          image: crm:1
          command: [tenure, worker, --concurrency, "4", --drain, "25", --health, "0.0.0.0:8081"]
          envFrom: [{secretRef: {name: crm}}]
          resources: {requests: {cpu: "1", memory: 512Mi}}
          startupProbe: {httpGet: {path: /live, port: 8081}, periodSeconds: 2, failureThreshold: 60}
          # /live stays 200 through a database outage, which a restart would not mend.
          livenessProbe: {httpGet: {path: /live, port: 8081}, timeoutSeconds: 5}
          # A rollout stops old workers only once new ones can work.
          readinessProbe: {httpGet: {path: /ready, port: 8081}, timeoutSeconds: 5}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: crm-web}
spec:
  selector: {matchLabels: {app: crm-web}}
  template:
    metadata: {labels: {app: crm-web}}
    spec:
      containers:
        # The example has no login, so it stays on loopback: reach it with `kubectl port-forward`.
        - name: api
          image: crm:1
          command: [uvicorn, "crm.web:api", --port, "8080"]
          envFrom: [{secretRef: {name: crm}}]
        # The panel and /metrics, behind tokens. They read the database, and need no live worker.
        - name: panel
          image: crm:1
          command: [tenure, serve, --host, 0.0.0.0, --port, "8000"]
          envFrom: [{secretRef: {name: crm}}]
          ports: [{name: panel, containerPort: 8000}]
          readinessProbe: {httpGet: {path: /healthz, port: 8000}, timeoutSeconds: 5}
---
# For the Prometheus Operator. The Secret holds what `tenure token create metrics --operator` prints.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: crm}
spec:
  selector: {matchLabels: {app: crm-web}}
  podMetricsEndpoints:
    - port: panel
      authorization: {credentials: {name: crm-metrics, key: token}}
---
# For KEDA: one worker for every four runs that are due or running. With due runs alone, it would
# take workers away as soon as they had claimed everything.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: crm-worker}
spec:
  scaleTargetRef: {name: crm-worker}
  minReplicaCount: 1 # a worker also recovers lost runs and purges old ones
  maxReplicaCount: 10
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        query: >-
          (max(tenure_due{queue="default"}) or vector(0))
          + sum(max by (job_name) (tenure_running))
        threshold: "4" # the worker's --concurrency
        ignoreNullValues: "false" # missing metrics are an error, and not an empty queue
