"""The Prefect server that a run reports to, and Prefect's cache."""
