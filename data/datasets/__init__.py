"""Caption files and videos joined into clips with splits, and checked."""
