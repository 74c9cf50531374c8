"""Whatever works on a task: a harness, the reference solution, or nothing."""
