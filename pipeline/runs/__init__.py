"""A run: its cached stages, its folder, its report and its cost, and sweeps of many runs."""
