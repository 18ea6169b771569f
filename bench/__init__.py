"""Reproduces the figures that tare publishes. Run `python -m bench --help`."""
