from harness import scratch  # noqa: F401
