"""Features on disk: our own store, and the files that others publish."""
