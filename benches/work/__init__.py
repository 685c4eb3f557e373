"""The benchmarks. Each takes a lab and yields rows of the table."""
