"""The `reelcap` command."""
