"""Planning and rendering of corrections. Each kind has `propose` (reads the index) and `apply` (runs in a worker)."""
