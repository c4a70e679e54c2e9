"""Prefect tasks, flows and deployments, and the command line."""

import os

# Prefect reads these when it is first imported, which is after this. A user's own values win.
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY", "false")
os.environ.setdefault("PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS", "false")
if os.environ["PREFECT_SERVER_ANALYTICS_ENABLED"].lower() not in ("true", "1"):
    os.environ.setdefault("DO_NOT_TRACK", "1")
