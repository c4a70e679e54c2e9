"""A captioned library: its tables, subtitles, corrections, page and search. No other part of the pipeline uses it."""
