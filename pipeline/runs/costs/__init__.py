"""What a run will take in time, disk and downloads, from a short trial."""
