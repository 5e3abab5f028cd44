"""Plain data, errors and progress: what every other layer shares."""
