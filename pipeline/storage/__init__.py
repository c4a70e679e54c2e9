"""What is kept on disk: the cache, its stages' sealed outputs and its upkeep, and the guard on output folders."""
