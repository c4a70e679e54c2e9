"""Prefect tasks, flows and deployments, and the command line."""
