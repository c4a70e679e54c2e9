"""What people see of a run: notices, progress bars, and artifacts in the Prefect UI."""
