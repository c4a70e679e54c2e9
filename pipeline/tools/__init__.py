"""What the commands beside a run do: doctor, fetch, frames, and the demo's clips."""
