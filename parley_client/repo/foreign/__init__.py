"""Scripts that the user's Python runs, not ours. They use only the standard library of 3.8."""
