"""Whatever is fitted to a sample of the log before the log is tallied."""
