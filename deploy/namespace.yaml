# What the three KubeRay manifests share. Apply it first. docs/deploying.md makes the Secrets.
apiVersion: v1
kind: Namespace
metadata:
  name: hatesift
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ConfigMap
metadata: {name: hatesift, namespace: hatesift}
data:
  HATESIFT_STORAGE: s3://YOUR-BUCKET/hatesift
  MLFLOW_TRACKING_URI: http://YOUR-MLFLOW-SERVER:5000
  # Repeats the manifests' worker groups, at their maxReplicas.
  HATESIFT_MAX_NODES: '[{"count": 8, "cpus": 14, "gpus": 1}, {"count": 32, "cpus": 14}]'
  AWS_DEFAULT_REGION: us-east-1
  # AWS_ENDPOINT_URL: for an S3-compatible server other than Amazon's
---
# KubeRay lets the head's account add and remove pods, so the workers have another.
apiVersion: v1
kind: ServiceAccount
metadata: {name: hatesift-head, namespace: hatesift}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: hatesift-worker, namespace: hatesift}
automountServiceAccountToken: false
---
# Ray's ports run the code that they are sent, and its token travels in the clear.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: hatesift, namespace: hatesift}
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
    # The operator asks the dashboard and Serve's proxy how they are.
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: YOUR-KUBERAY-NAMESPACE}
      ports: [{port: 8265}, {port: 8000}]
    - from:
        - namespaceSelector:
            matchLabels: {hatesift-client: "true"}
      ports: [{port: 8000}]
