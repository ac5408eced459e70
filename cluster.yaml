# A CPU head, autoscaling GPU workers and spot CPU workers on AWS, for Ray's launcher. It has not been launched.
# Replace each word that starts with YOUR-. docs/deploying.md has the steps.
cluster_name: hatesift
max_workers: 40
idle_timeout_minutes: 10

# `ray up` copies your token to the head, and the head to the workers.
auth_mode: token

provider:
  type: aws
  region: us-east-1
  use_internal_ips: true  # Launch from inside the VPC, or over a VPN.
  cache_stopped_nodes: false  # A stopped node's disk is still billed, and holds the secrets.

auth:
  ssh_user: ubuntu

docker:
  image: YOUR-REGISTRY/hatesift:YOUR-TAG  # From deploy/Dockerfile.
  container_name: hatesift
  disable_automatic_runtime_detection: true
  run_options:
    - --env-file=/home/ubuntu/hatesift.env
    - --ulimit=nofile=65536:65536
    - --no-healthcheck  # The image's is for a container that serves.

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # It runs each job's driver, and no task or replica.
    node_config:
      InstanceType: m7i.2xlarge
      # deploy/aws.yaml makes the profiles and the security group. Left to itself, Ray gives the head all of EC2 and S3
      # and the workers nothing, and any group that it makes has SSH open to the world, whatever rules are added.
      IamInstanceProfile: {Name: hatesift-head}
      SecurityGroupIds: &group [YOUR-SECURITY-GROUP]
      # Ray's default machine image has a driver too old for CUDA 13.
      ImageId: &machine resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      MetadataOptions: &metadata {HttpTokens: required}
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}}
  gpu:
    min_workers: 1
    max_workers: 8
    resources: {}  # Ray fills these in from the instance type.
    docker:
      worker_run_options: [--gpus=all]
    node_config:
      InstanceType: g6.4xlarge
      IamInstanceProfile: {Name: hatesift-worker}
      SecurityGroupIds: *group
      ImageId: *machine
      MetadataOptions: *metadata
      BlockDeviceMappings: *disk
  spot-cpu:
    min_workers: 1
    max_workers: 32
    resources: {}
    node_config:
      InstanceType: m7i.4xlarge
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: hatesift-worker}
      SecurityGroupIds: *group
      ImageId: *machine
      MetadataOptions: *metadata
      BlockDeviceMappings: *disk

# These run on each machine before its container starts. HATESIFT_MAX_NODES repeats the workers above.
initialization_commands:
  - aws ecr get-login-password --region us-east-1 | docker login --username AWS --password-stdin YOUR-REGISTRY
  - |
    optuna=$(aws ssm get-parameter --region us-east-1 --name /hatesift/optuna-uri --with-decryption --query Parameter.Value --output text) &&
    umask 077 && cat > ~/hatesift.env <<EOF
    HATESIFT_STORAGE=s3://YOUR-BUCKET/hatesift
    HATESIFT_OPTUNA_URI=$optuna
    HATESIFT_MAX_NODES=[{"count": 8, "cpus": 16, "gpus": 1}, {"count": 32, "cpus": 16}]
    MLFLOW_TRACKING_URI=http://YOUR-MLFLOW-SERVER:5000
    AWS_DEFAULT_REGION=us-east-1
    AWS_EC2_METADATA_DISABLED=false
    RAY_ADDRESS=auto
    EOF

# The image has everything. Ray's defaults for these two would run pip.
setup_commands: []
head_setup_commands: []

# `ray up` switches autoscaler v2 on. The dashboard is reached through SSH, with `ray dashboard cluster.yaml`.
head_start_ray_commands:
  - ray stop
  - env -u RAY_ADDRESS ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - env -u RAY_ADDRESS ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
