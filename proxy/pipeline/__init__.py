"""The one way to the world, for every caller and by every protocol. Start at `pipeline.Pipeline.handle`."""
