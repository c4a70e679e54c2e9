"""The pipeline's notices, copied to the run's log in the Prefect UI."""

import logging

from prefect import get_run_logger

from flows.display import artifacts


class RunLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if artifacts.watched():
            get_run_logger().log(record.levelno, "%s", record.getMessage())
