# One image for the API, the worker and the migration. From the root of Tenure's checkout:
#   docker build -f examples/saas/deploy/Dockerfile -t crm .
FROM python:3.13-slim

COPY pyproject.toml README.md LICENSE /tenure/
COPY src /tenure/src
RUN pip install --no-cache-dir "/tenure[postgres,web]" "alembic>=1.16"

WORKDIR /app
COPY examples/saas/alembic.ini ./
COPY examples/saas/migrations migrations
COPY examples/saas/crm crm
ENV TENURE_APP=crm.jobs:app
USER 10001

# As a list, so that no shell stands between SIGTERM and the worker.
CMD ["tenure", "worker", "--health", "0.0.0.0:8081"]
