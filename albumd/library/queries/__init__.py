"""Read-only use cases for the front ends. They import no vision library."""
