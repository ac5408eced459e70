# A CPU head and autoscaling GPU workers on AWS, for Ray's launcher. docs/clusters.md has the steps.
# This file passes Ray's schema. It has not been launched.
cluster_name: hatesift
max_workers: 8
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-east-1
  # Launch from inside the VPC, or over a VPN. Ray's default group would open SSH to the world.
  use_internal_ips: true
  security_group:
    GroupName: hatesift
    IpPermissions:
      - {IpProtocol: tcp, FromPort: 22, ToPort: 22, IpRanges: [{CidrIp: 172.31.0.0/16}]}

auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py311-gpu
  container_name: hatesift
  run_options:
    - --env-file=/home/ubuntu/hatesift.env

head_node_type: head
available_node_types:
  head:
    resources: {}
    node_config:
      InstanceType: m7i.2xlarge
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}
  gpu:
    min_workers: 1
    max_workers: 8
    resources: {}
    node_config:
      InstanceType: g6.4xlarge
      BlockDeviceMappings: *disk

file_mounts:
  /tmp/hatesift/dist: ./dist
  /tmp/hatesift/constraints.txt: ./constraints.txt

# Runs on each machine before its container starts. Edit the storage and the tracking server.
initialization_commands:
  - |
    umask 077 && cat > ~/hatesift.env <<EOF
    HATESIFT_STORAGE=s3://YOUR-BUCKET/hatesift
    MLFLOW_TRACKING_URI=http://YOUR-MLFLOW-SERVER:5000
    RAY_ADDRESS=auto
    RAY_AUTH_MODE=token
    RAY_AUTH_TOKEN=$(aws ssm get-parameter --region us-east-1 --name /hatesift/ray-token --with-decryption --query Parameter.Value --output text)
    RAY_USAGE_STATS_ENABLED=0
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
    RAY_SERVE_THROUGHPUT_OPTIMIZED=1
    RAY_SERVE_ENABLE_HA_PROXY=1
    RAY_SERVE_HAPROXY_HARD_STOP_AFTER_S=604800
    RAY_SERVE_HAPROXY_LOG_TARGET=/tmp/no-access-log
    AWS_EC2_METADATA_DISABLED=false
    EOF

setup_commands:
  - pip install --constraint /tmp/hatesift/constraints.txt /tmp/hatesift/dist/hatesift-*.whl

head_start_ray_commands:
  - ray stop
  - env -u RAY_ADDRESS ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - env -u RAY_ADDRESS ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
