"""The benchmarks. docs/performance.md says how to run them, and holds the current figures."""
