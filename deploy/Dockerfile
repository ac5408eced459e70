# One image for every node, with or without a GPU, and for plain `docker run`. From the root of the checkout:
#   docker build --file deploy/Dockerfile --tag hatesift .
# torch's wheels bring CUDA 13, so a GPU host needs only the driver (580 or later) and NVIDIA's container toolkit.
FROM python:3.14-slim-trixie

# g++ is for gensim, pycld2 and torch's GPU kernels, libgomp1 for LightGBM, wget for KubeRay's probes, and the next three
# for Ray's launcher. Add Tesseract's other languages here.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ libgomp1 wget openssh-client procps rsync \
        tesseract-ocr tesseract-ocr-amh \
    && rm -rf /var/lib/apt/lists/*

# Not in a virtual environment: the launcher runs login shells, which reset PATH. boto3 is for the autoscaler on AWS.
COPY pyproject.toml constraints.txt tools/build-gensim /opt/hatesift/
RUN pip install --no-cache-dir uv==0.14.0 \
    && PIP_NO_CACHE_DIR=1 /opt/hatesift/build-gensim python /opt/hatesift/wheels \
    && uv pip install --system --no-cache --compile-bytecode --constraint /opt/hatesift/constraints.txt \
        --find-links /opt/hatesift/wheels --requirement /opt/hatesift/pyproject.toml \
        --extra papers --extra vectors --extra postgres boto3

RUN --mount=type=bind,target=/tmp/source,rw uv pip install --system --no-cache --compile-bytecode --no-deps /tmp/source

# The launcher copies its key and token in as the host's user 1000, and reads HOME from the image.
RUN useradd --create-home --uid 1000 ray
USER 1000:1000
WORKDIR /home/ray
ENV HOME=/home/ray HATESIFT_COMPILED=/home/ray/compiled

# Ray's own processes never import hatesift, which would set the switches against telemetry.
ENV RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
# Serve's fast path. By default HAProxy would cut live streams 120 s after a reload, and log each query to syslog.
ENV RAY_SERVE_THROUGHPUT_OPTIMIZED=1 \
    RAY_SERVE_ENABLE_HA_PROXY=1 \
    RAY_SERVE_HAPROXY_HARD_STOP_AFTER_S=604800 \
    RAY_SERVE_HAPROXY_LOG_TARGET=/tmp/no-access-log

# Docker would make these folders as root, to mount on them. Without the file, Ray asks the cloud's metadata service
# where it runs.
RUN mkdir .ray .hatesift && echo '{}' > ray_bootstrap_config.yaml && hatesift fetch

EXPOSE 8000
HEALTHCHECK --start-period=300s CMD ["wget", "--quiet", "--output-document=/dev/null", "http://127.0.0.1:8000/healthz"]
# No ENTRYPOINT: the launcher and KubeRay give commands of their own. This one needs HATESIFT_API_KEY.
CMD ["hatesift", "serve", "--host", "0.0.0.0"]
