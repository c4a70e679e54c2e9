"""The names of what a cache folder holds, and of the files that the stages hand on."""

STAGES, WEIGHTS_FOLDER = "stages", "weights"
RECORDS = "records"
"""Prefect's cache records."""
TENSORBOARD = "tensorboard"
"""In the cache and in a run's folder alike."""

SEAL = "stage.json"
CHECKPOINT = "checkpoint.pt"
"""What an unfinished stage may leave for the next attempt."""
ATTEMPT = ".attempt"
"""Tells Prefect's record of this output from those of earlier ones in the same folder."""
HISTORY, CAPTIONS, SCORES = "history.json", "captions.json", "scores.json"
