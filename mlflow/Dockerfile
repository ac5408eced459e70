# The tracking server for compose.yaml, at the version that the clients use.
FROM python:3.14-slim-trixie

COPY constraints.txt mlflow/start /opt/mlflow/
RUN pip install --no-cache-dir --constraint /opt/mlflow/constraints.txt mlflow 'psycopg[binary]' boto3 \
    && useradd --create-home --uid 1000 mlflow
USER 1000:1000
WORKDIR /home/mlflow

EXPOSE 5000
HEALTHCHECK --interval=10s --start-period=120s \
    CMD ["python", "-c", "from urllib.request import urlopen; urlopen('http://127.0.0.1:5000/health')"]
CMD ["/opt/mlflow/start", "--host", "0.0.0.0"]
