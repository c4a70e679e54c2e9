"""Caption scores: fast ones for training, pycocoevalcap's for final tables, and their intervals."""
