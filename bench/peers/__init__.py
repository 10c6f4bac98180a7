"""What the benchmark runs beside Stepwell. Each module with a `collect` is one contender: see `harness.py`."""
