"""The file-to-file benchmark. docs/benchmarks.md describes the method."""
