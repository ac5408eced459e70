# For `serve deploy serve/config.yaml`, on a cluster whose nodes have hatesift installed.
# Nodes that do not run the image of deploy/Dockerfile need its RAY_SERVE_ variables, or a reload cuts live streams.
http_options:
  host: 0.0.0.0
  port: 8000
applications:
  - name: hatesift
    route_prefix: /
    import_path: hatesift.serve.app:build
    # Any setting of docs/http-api.md. Without a key, here or in the cluster's HATESIFT_API_KEY, it does not start.
    args:
      model: starter
      api_key_hashes: []  # printf %s "$KEY" | sha256sum
