"""The machine: its GPUs and memory, and where and in which precision networks run."""
