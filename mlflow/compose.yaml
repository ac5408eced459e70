# MLflow, PostgreSQL and an S3-compatible server. README.md beside this file has the steps. It has not been started.
name: hatesift

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see mlflow/README.md}
      MLFLOW_DB_PASSWORD: ${MLFLOW_DB_PASSWORD:?see mlflow/README.md}
      OPTUNA_DB_PASSWORD: ${OPTUNA_DB_PASSWORD:?see mlflow/README.md}
    ports: ["${HATESIFT_SERVER_ADDRESS:-127.0.0.1}:5432:5432"]
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      # Over TCP, which stays shut until the databases are made.
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 5s
      start_period: 60s

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 gateway asks for a key, so its other servers stay on the container's loopback.
    command:
      - server
      - -ip=127.0.0.1
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=1000
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    environment: &s3-key
      AWS_ACCESS_KEY_ID: hatesift
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?see mlflow/README.md}
    ports: ["${HATESIFT_SERVER_ADDRESS:-127.0.0.1}:8333:8333"]
    volumes: ["s3:/data"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      start_period: 60s

  buckets:
    build: &build {context: .., dockerfile: mlflow/Dockerfile}
    depends_on:
      s3: {condition: service_healthy}
    environment: &s3-client
      <<: *s3-key
      AWS_ENDPOINT_URL: http://s3:8333
      AWS_DEFAULT_REGION: us-east-1
    healthcheck: {disable: true}
    command:
      - python
      - -c
      - |
        import boto3
        s3 = boto3.client("s3")
        for name in {"mlflow", "hatesift"} - {bucket["Name"] for bucket in s3.list_buckets().get("Buckets", [])}:
            s3.create_bucket(Bucket=name)

  mlflow:
    build: *build
    restart: unless-stopped
    depends_on:
      postgres: {condition: service_healthy}
      buckets: {condition: service_completed_successfully}
    environment:
      <<: *s3-client
      MLFLOW_BACKEND_STORE_URI: postgresql://mlflow@postgres/mlflow
      PGPASSWORD: ${MLFLOW_DB_PASSWORD:?see mlflow/README.md}
      MLFLOW_ARTIFACTS_DESTINATION: s3://mlflow
      HATESIFT_SERVER_NAMES: ${HATESIFT_SERVER_ADDRESS:-127.0.0.1},${HATESIFT_SERVER_NAMES:-}
    ports: ["${HATESIFT_SERVER_ADDRESS:-127.0.0.1}:5000:5000"]

volumes:
  postgres:
  s3:
