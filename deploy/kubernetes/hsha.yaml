apiVersion: apps/v1
kind: Deployment
metadata:
  name: hsha
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/name: hsha}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: hsha}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      automountServiceAccountToken: false
      # The Service below would otherwise add HSHA_PORT and others to the variables that the server reads.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 20 # longer than -drain-delay and -grace together
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: hsha}
      containers:
        - name: hshaserver
          image: registry.example.com/hsha:latest # build it, push it and name it here
          # The delay covers the time that nodes need to stop sending new connections to a stopping pod.
          args: [-workers=16, -drain-delay=5s, -grace=8s]
          ports:
            - {name: netcal, containerPort: 8888}
            - {name: admin, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 3
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 256Mi} # -max-memory defaults to a quarter of this
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: hsha
spec:
  selector: {app.kubernetes.io/name: hsha}
  ports:
    - {name: netcal, port: 8888, targetPort: netcal}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hsha
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: hsha}
