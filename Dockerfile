# One image for the Prefect server, its services and the worker.
# Build it for your own use and do not publish it: the FFmpeg in decord's wheel may not be redistributed.
FROM python:3.11.13-slim-bookworm

# Java is for METEOR.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends default-jre-headless \
    && rm -rf /var/lib/apt/lists/*

# The dependencies come first, so that a change to the code does not install torch again.
WORKDIR /opt/reelcap
COPY pyproject.toml constraints.txt ./
RUN touch README.md \
    && mkdir reelcap \
    && pip install --no-cache-dir -c constraints.txt ".[service,encoders,mlflow,parquet,s3]"
COPY . .
# Files keep the checkout's modes, which under a strict umask would shut out the user below.
RUN chmod -R a+rX . && pip install --no-cache-dir --no-deps --force-reinstall .

# New volumes take their owner from these folders.
RUN useradd --create-home --uid 1000 reelcap \
    && install --directory --owner reelcap --group reelcap /cache /runs /videos \
    && install --directory --owner reelcap --group reelcap --mode 700 /secrets
USER reelcap
WORKDIR /home/reelcap
ENV REELCAP_CACHE=/cache \
    REELCAP_RUNS=/runs \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    DO_NOT_TRACK=1
CMD ["reelcap", "--help"]
