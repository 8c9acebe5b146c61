"""Benchmarks that time each feature through its public interface, against a baseline in the same run."""
