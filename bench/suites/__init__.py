"""Each suite is a function from a workshop to tables of measurements."""
