"""The tables and figures of docs/results.md that go beyond one report."""
