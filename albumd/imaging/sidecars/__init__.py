"""Discovery, reading, creation and labelling of sidecar files."""
