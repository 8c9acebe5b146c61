"""Evaluate person matching and scene grouping, for docs/bursts.md.

Usage: python -m training.similarity.evaluate DATA

Each person is matched with a model that was fitted without them.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np

from albumd.db.queries.bursts import Frame, build_frame_face
from albumd.grouping.burst_rules import PictureFeatures, is_same_burst, is_same_scene
from albumd.grouping.shot_rules import is_possibly_same_shot, is_same_shot
from albumd.people.matching import is_same_person
from albumd.vision.analyse import analyse
from albumd.vision.arrays import Pixels
from albumd.vision.crops import CropWindow, Pyramid, crop_window
from albumd.vision.faces.mesh import FaceMesh
from albumd.vision.similarity.metrics import compute_face_similarity
from albumd.vision.similarity.signatures import SimilarityModel, compute_appearance_signature, load_similarity_model
from training.common.augmentation import apply_shadow
from training.common.command import initialise_command
from training.common.datasets import LabelledFace, iter_labelled_faces, read_labels, read_rgb
from training.similarity.train import ShotPair, SimilarityDataset, load_shot_pairs

# Model-labelled collages that show the same person more than once.
COLLAGE_FILES = {"0024.jpg", "0101.jpg"}

FaceWithSignature = tuple[LabelledFace, bytes]


def print_row(name: str, outcomes: Sequence[bool], extra_cells: str = "") -> None:
    """Print a table row with the number of true `outcomes`."""
    print(f"| {name} | {sum(outcomes):,} of {len(outcomes):,} |{extra_cells}")


def _compute_signatures(
    faces: Sequence[LabelledFace], model: SimilarityModel, *, is_side_lit: bool = False
) -> list[FaceWithSignature]:
    def compute_signature(pixels: Pixels, mesh: FaceMesh) -> bytes:
        image = apply_shadow(pixels, mesh, depth=0.7, softness=0.2, gamma=1.3) if is_side_lit else pixels
        return compute_appearance_signature(Pyramid(image), mesh, model)

    return [(face, compute_signature(face.read_pixels(), face.mesh)) for face in faces]


def _print_match_row(name: str, pairs: Sequence[Sequence[FaceWithSignature]]) -> None:
    similarities = [compute_face_similarity(first[1], second[1]) for first, second in pairs]
    extra_cells = f" {np.median(similarities):.2f} | {max(similarities):.2f} |"
    print_row(name, [is_same_person(first[1], second[1]) for first, second in pairs], extra_cells)


def _list_impostor_pairs(
    *folds: Sequence[list[FaceWithSignature]],
) -> list[tuple[FaceWithSignature, FaceWithSignature]]:
    faces_by_fold = ([face for pair in fold for face in pair] for fold in folds)
    pairs = (pair for faces in faces_by_fold for pair in combinations(faces, 2))
    return [(a, b) for a, b in pairs if a[0].label["person"] != b[0].label["person"]]


def _is_in_fold(fold: int, shots: ShotPair) -> bool:
    return int(shots[0].label["person"]) % 2 == fold


def _is_from_grid(shots: ShotPair) -> bool:
    return bool(shots[0].label.get("from") == "grid")


def evaluate_person_matching(data_root: Path) -> None:
    """Print the match rates and similarities of same-person and different-person pairs."""
    dataset = SimilarityDataset.from_directory(data_root)
    studio, video = dataset.studio_pairs, dataset.video_pairs
    models = [dataset.fit_model(is_excluded=partial(_is_in_fold, fold)) for fold in (0, 1)]

    def compute_folds(pairs: list[ShotPair], is_side_lit: bool = False) -> list[list[list[FaceWithSignature]]]:
        compute = partial(_compute_signatures, is_side_lit=is_side_lit)
        return [[compute(shots, models[fold]) for shots in pairs if _is_in_fold(fold, shots)] for fold in (0, 1)]

    studio_folds, video_folds, side_lit_folds = compute_folds(studio), compute_folds(video), compute_folds(studio, True)
    non_grid_model = dataset.fit_model(is_excluded=_is_from_grid)
    grid_shots = [_compute_signatures(shots, non_grid_model) for shots in video if _is_from_grid(shots)]
    faces = iter_labelled_faces(data_root, "train/albums")
    album_faces = [face for face in faces if face.state != "small" and face.path.name not in COLLAGE_FILES]
    album_pairs = combinations(_compute_signatures(album_faces, load_similarity_model()), 2)
    burst_faces = _compute_signatures(list(iter_labelled_faces(data_root, "test/bursts")), load_similarity_model())
    burst_pairs = list(combinations(burst_faces, 2))

    print("| Two faces | Matched | Median likeness | Highest |\n|---|---|---|---|")
    _print_match_row("One person, neutral and smiling (`train/studio`)", studio_folds[0] + studio_folds[1])
    _print_match_row("One person, shut and open, on video (`train/pairs`)", video_folds[0] + video_folds[1])
    test_pairs = [
        _compute_signatures(pair, load_similarity_model()) for pair in load_shot_pairs(data_root, "test/pairs")
    ]
    _print_match_row("The same, sharper (`test/pairs`)", test_pairs)
    for is_same, name in ((True, "One person in a group, any pose"), (False, "Two people of that group")):
        pairs = [(a, b) for a, b in burst_pairs if (a[0].label["person"] == b[0].label["person"]) == is_same]
        _print_match_row(f"{name} (`test/bursts`)", pairs)
    _print_match_row("Strangers before one wall (`train/studio`)", _list_impostor_pairs(*studio_folds))
    _print_match_row("The same, in a made-up side light", _list_impostor_pairs(*side_lit_folds))
    _print_match_row("Strangers before another wall (GRID, in `train/pairs`)", _list_impostor_pairs(grid_shots))
    same_photo_pairs = [(a, b) for a, b in album_pairs if a[0].path == b[0].path]
    _print_match_row("Two people in one photo (`train/albums`)", same_photo_pairs)


def analyse_picture(pixels: Pixels, file_size: int = 1) -> PictureFeatures:
    """Analyse `pixels` as a picture without EXIF data."""
    analysis, (height, width) = analyse(pixels, flash_fired=False), pixels.shape[:2]
    extra_fields = {"id": 0, "long_side": max(width, height)}
    faces = [build_frame_face(vars(face) | face.box._asdict() | extra_fields) for face in analysis.faces]
    signatures = analysis.scene, analysis.texture or b"", analysis.sharpness or 0
    frame = Frame(0, "", (width, height), *signatures, 0, None, None, file_size, paths=["photo.jpg"])
    return PictureFeatures(frame, lambda _: faces)


def _is_burst(first: PictureFeatures, second: PictureFeatures) -> bool:
    is_distinct = not is_same_shot(first, second) and not is_possibly_same_shot(first, second)
    return is_distinct and is_same_scene(first, second) and is_same_burst(first, second)


def _iter_photos(data_root: Path, name: str) -> Iterator[Pixels]:
    return (read_rgb(data_root / name / entry["file"]) for entry in read_labels(data_root, name))


def _analyse_reencoded(pixels: Pixels, scale: float, quality: int) -> PictureFeatures:
    small_pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    jpeg = cv2.imencode(".jpg", small_pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return analyse_picture(np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR)), len(jpeg))


def _simulate_handheld_view(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Return a crop with random framing, roll and exposure."""
    height, width = pixels.shape[:2]
    x, y = rng.uniform(0.44, 0.56, 2) * (width, height)
    view = crop_window(pixels, CropWindow(x, y, width * rng.uniform(0.72, 0.85), rng.normal(0, 0.03)), (width, height))
    return cv2.convertScaleAbs(view, alpha=np.exp(rng.normal(0, 0.12)))


def _print_grouping_row(name: str, pairs: Sequence[Sequence[PictureFeatures]]) -> None:
    shot_count, burst_count = (sum(rule(*pair) for pair in pairs) for rule in (is_same_shot, _is_burst))
    print(f"| {name} | {len(pairs):,} | {shot_count} | {burst_count} |")


def evaluate_scene_grouping(data_root: Path) -> None:
    """Print how many pairs of photos are grouped as one shot or as a burst."""
    rng = np.random.default_rng(0)
    print("| Two photos without EXIF | Pairs | Made one shot | Made a burst |\n|---|---|---|---|")
    for name in ("train/pairs", "test/pairs"):
        frames = [analyse_picture(pixels) for pixels in _iter_photos(data_root, name)]
        pairs = list(zip(frames[::2], frames[1::2], strict=True))
        _print_grouping_row(f"Video frames, shut and open (`{name}`)", pairs)
    photos = _iter_photos(data_root, "train/albums")
    views = [[analyse_picture(_simulate_handheld_view(pixels, rng)) for _ in range(2)] for pixels in photos]
    _print_grouping_row("Two made-up handheld views of a photo (`train/albums`)", views)
    files = [data_root / "train/albums" / entry["file"] for entry in read_labels(data_root, "train/albums")]
    originals = [analyse_picture(read_rgb(file), file.stat().st_size) for file in files]
    for scale, quality in ((1, 70), (1, 90), (0.5, 85)):
        copies = [_analyse_reencoded(pixels, scale, quality) for pixels in _iter_photos(data_root, "train/albums")]
        name = f"A photo and its copy at {scale:.0%} size, quality {quality}"
        _print_grouping_row(name, list(zip(originals, copies, strict=True)))
    _print_grouping_row("Unrelated photos (`train/albums`)", list(combinations(originals, 2)))
    faces = iter_labelled_faces(data_root, "train/studio")
    studio_pictures = [analyse_picture(face.read_pixels()) for face in faces if not face.label["smiling"]]
    _print_grouping_row("Strangers before one wall (`train/studio`)", list(combinations(studio_pictures, 2)))


def main() -> None:
    """Run the command."""
    data_root = initialise_command(__doc__)
    evaluate_person_matching(data_root)
    print()
    evaluate_scene_grouping(data_root)


if __name__ == "__main__":
    main()
