"""What the benchmark runs beside Stepwell. Each module with a `play` is one contender: see `harness.py`."""
