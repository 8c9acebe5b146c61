"""Evaluate face detection and eye state on the test photos, for docs/eyes.md.

Usage: python -m training.eye_state.evaluate DATA
"""

import os
import sqlite3
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path

from albumd.findings import Box
from training.common.command import initialise_command
from training.common.datasets import match_labelled_face, read_labels

DATASETS = ("test/portraits", "test/albums", "test/bursts", "test/series")
PREDICTED_CLASSES = ("open", "down", "closed", "wink", "unknown", "missed", "plain blink")

ConfusionMatrix = dict[str, Counter[str]]


def scan_faces(directory: Path) -> dict[str, list[sqlite3.Row]]:
    """Return the faces by file name after a full scan, since an eye state also depends on the rest of the burst."""
    with tempfile.TemporaryDirectory() as home:
        Path(home, "config.toml").write_text("[index]\nworkers = 1")
        command = [sys.executable, "-m", "albumd", "scan", str(directory)]
        subprocess.run(command, env=os.environ | {"ALBUMD_HOME": home}, check=True, capture_output=True)
        with closing(sqlite3.connect(Path(home, "albumd.db"))) as connection:
            connection.row_factory = sqlite3.Row
            faces = defaultdict(list)
            query = "SELECT path, classified_faces.* FROM files JOIN classified_faces USING (picture_id)"
            for face in connection.execute(query):
                faces[Path(face["path"]).name].append(face)
    return faces


def compute_confusion_matrix(data_root: Path, dataset: str) -> ConfusionMatrix:
    """Count the predictions for each label in `dataset`. A plain blink is also counted as `closed`."""
    matrix: ConfusionMatrix = defaultdict(Counter)
    faces_by_file = scan_faces(data_root / dataset)
    for entry in read_labels(data_root, dataset):
        faces = {Box(face["x"], face["y"], face["w"], face["h"]): face for face in faces_by_file[entry["file"]]}
        matches = [(label["state"], match_labelled_face(label, faces)) for label in entry.get("faces", [entry])]
        matches += [("no label", face) for face in faces.values() if all(face is not match for _, match in matches)]
        for state, face in matches:
            matrix[state][face["eye_state"] if face else "missed"] += 1
            matrix[state]["plain blink"] += face["is_confident_blink"] if face else 0
    return matrix


def main() -> None:
    """Run the command."""
    data_root = initialise_command(__doc__)
    for dataset in DATASETS:
        matrix = compute_confusion_matrix(data_root, dataset)
        rows = [(state, *(counts[name] for name in PREDICTED_CLASSES)) for state, counts in matrix.items()]
        for row in [(dataset, *PREDICTED_CLASSES), *rows, ()]:
            print("".join(f"{cell:>15}" for cell in row))


if __name__ == "__main__":
    main()
