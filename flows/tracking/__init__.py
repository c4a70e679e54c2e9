"""Experiment tracking in MLflow, which is on whenever MLFLOW_TRACKING_URI is set."""
