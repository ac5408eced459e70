# One command, on a cluster that lasts as long as it does. It has not been applied.
# Replace each word that starts with YOUR-. docs/deploying.md has the steps.
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: hatesift-train, namespace: hatesift}
spec:
  entrypoint: hatesift train --data s3://YOUR-BUCKET/posts.parquet
  backoffLimit: 1  # Once more on a new cluster, in case it was the head that died.
  shutdownAfterJobFinishes: true
  rayClusterSpec:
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
      rayStartParams: {num-cpus: "0"}  # It runs each job's driver, and no task.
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
                - secretRef: {name: hatesift-stores}
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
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
        replicas: 1
        minReplicas: 1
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
  # It follows the job's log. KubeRay's own template does not meet the namespace's security standard.
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      serviceAccountName: hatesift-worker
      nodeSelector: {karpenter.sh/capacity-type: on-demand}
      securityContext: *user
      containers:
        - name: submitter
          image: *image
          securityContext: *confined
          resources:
            limits: {cpu: 500m, memory: 1Gi}
