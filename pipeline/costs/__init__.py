"""What a run or a library will take in time, disk and downloads, from a short trial."""
