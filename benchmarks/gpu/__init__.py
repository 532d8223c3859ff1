"""The suites `gpu_race` and `gpu_sweep`, and what they are made of."""
