"""Running a suite's repeats."""
