"""Where a task runs: in this process, on a worker with its GPU, or on Ray."""
