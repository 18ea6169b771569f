"""Each suite is a function from the harness to tables of measurements."""
