# The HTTP API, at hatesift-api-serve-svc:8000. It has not been applied.
# Replace each word that starts with YOUR-. docs/deploying.md has the steps.
apiVersion: ray.io/v1
kind: RayService
metadata: {name: hatesift-api, namespace: hatesift}
spec:
  serveConfigV2: |
    http_options: {host: 0.0.0.0, port: 8000}
    applications:
      - name: hatesift
        route_prefix: /
        import_path: hatesift.serve.app:build
        # Any setting of docs/http-api.md. The keys come from the Secret's HATESIFT_API_KEY.
        args:
          model: starter  # or models:/NAME@champion
          gpus: 0.25
  rayClusterConfig:
    rayVersion: "2.61.0"
    authOptions: {mode: token, secretName: hatesift-ray-token}
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 600
      securityContext: &confined
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: {num-cpus: "0"}  # It runs Serve's controller and a proxy, and no replica.
      template:
        spec:
          serviceAccountName: hatesift-head
          nodeSelector: {karpenter.sh/capacity-type: on-demand}
          securityContext: &user
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: ray
              image: &image YOUR-REGISTRY/hatesift:YOUR-TAG
              securityContext: *confined
              envFrom: &settings
                - configMapRef: {name: hatesift}
                - secretRef: {name: hatesift-api-key}
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
                - {name: serve, containerPort: 8000}
              resources:
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 1
        minReplicas: 1
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: hatesift-worker
            nodeSelector: {karpenter.sh/capacity-type: on-demand}
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            securityContext: *user
            containers:
              - name: ray
                image: *image
                securityContext: *confined
                envFrom: *settings
                resources:
                  limits: {cpu: "14", memory: 52Gi, nvidia.com/gpu: "1"}
      - groupName: spot-cpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 32
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: hatesift-worker
            nodeSelector: {karpenter.sh/capacity-type: spot}
            securityContext: *user
            containers:
              - name: ray
                image: *image
                securityContext: *confined
                envFrom: *settings
                resources:
                  limits: {cpu: "14", memory: 52Gi}
