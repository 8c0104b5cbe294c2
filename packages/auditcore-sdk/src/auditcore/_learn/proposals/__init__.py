"""Rules that may hold for one write. These modules only guess: the evaluator counts."""
