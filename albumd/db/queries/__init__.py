"""SQL queries, with one module per entity."""
