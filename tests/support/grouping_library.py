"""A real index that is populated with analysed pictures directly, so that a test can set any time, name or score."""

import io
from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from sqlalchemy import delete, insert, select, update

from albumd.config import AppPaths
from albumd.db import schema
from albumd.db.queries.decisions import Decision, list_decisions, record_decisions
from albumd.db.serialisation import pack_landmarks
from albumd.grouping.regroup import regroup_pictures
from albumd.library.session import Library
from albumd.people.eye_donors import find_donors
from albumd.vision.analyse import analyse
from albumd.vision.crops import Pyramid
from albumd.vision.similarity.signatures import compute_scene_signature, compute_texture_signature
from benchmarks.bursts import SyntheticShot, insert_shots
from tests.support import pictures


def load_portrait(name, expression="neutral"):
    return cv2.imread(
        str(Path(__file__).parents[1] / "data/portraits" / f"{name}-{expression}.jpg"), cv2.IMREAD_COLOR_RGB
    )


def shift_horizontally(pixels, steps):
    """Simulate camera drift by translating `pixels` by `steps` fiftieths of the width."""
    shift = np.float32([[1, 0, steps * pixels.shape[1] / 50], [0, 1, 0]])
    return cv2.warpAffine(pixels, shift, pixels.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


def reencode_jpeg(pixels, scale=1.0, quality=70):
    resized_pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return np.array(Image.open(io.BytesIO(pictures.encode_pixels(resized_pixels, quality=quality))))


def make_timestamp(seconds):
    return f"2024-05-01T12:{seconds // 60:02}:{seconds % 60:02}"


class GroupingTestLibrary:
    def __init__(self, home_directory):
        self.library = Library.open(AppPaths.from_directory(home_directory))
        self.db, self._picture_count = self.library.db, 0

    def add_picture(self, pixels, taken_at=None, camera=None, *, name=None, has_faces=False, **overrides):
        """Index `pixels` and return the picture ID. `overrides` replace the analysed fields of every face."""
        self._picture_count += 1
        picture_id = self._picture_count
        with self.db.begin_write() as connection:
            pyramid = Pyramid(pixels)
            insert_shots(
                connection,
                {
                    picture_id: SyntheticShot(
                        compute_scene_signature(pyramid), compute_texture_signature(pyramid), taken_at, camera
                    )
                },
            )
            size = {"width": pixels.shape[1], "height": pixels.shape[0]}
            connection.execute(update(schema.pictures).filter_by(id=picture_id).values(size))
            if name:
                connection.execute(update(schema.files).filter_by(id=picture_id).values(path=name))
            if analysis := has_faces and analyse(pixels, flash_fired=False):
                scores = {"sharpness": analysis.sharpness, "exposure": analysis.exposure}
                connection.execute(update(schema.pictures).filter_by(id=picture_id).values(scores))
            for face in analysis.faces if analysis else ():
                row = asdict(face) | face.box._asdict() | {"landmarks": pack_landmarks(face.landmarks)} | overrides
                row = {name: value for name, value in row.items() if name in schema.detected_faces.c}
                connection.execute(insert(schema.detected_faces).values(picture_id=picture_id, **row))
            regroup_pictures(connection, [picture_id])
        return picture_id

    def add_picture_with_faces(self, pixels, *tags, **options):
        return self.add_picture(pixels, *tags, has_faces=True, **options)

    def remove_pictures(self, *picture_ids):
        with self.db.begin_write() as connection:
            connection.execute(delete(schema.files).where(schema.files.c.picture_id.in_(picture_ids)))
            regroup_pictures(connection, picture_ids)

    def list_bursts(self):
        ids_by_burst = {}
        with self.db.begin_read() as connection:
            for picture_id, burst_id in connection.execute(select(schema.pictures.c.id, schema.pictures.c.burst_id)):
                ids_by_burst.setdefault(burst_id, []).append(picture_id)
        ids_by_burst.pop(None, None)
        assert all(burst_id == min(member_ids) for burst_id, member_ids in ids_by_burst.items())
        return sorted(map(sorted, ids_by_burst.values()))

    def list_shots(self):
        rows = self.fetch_rows("SELECT group_concat(picture_id) FROM photos GROUP BY shot_id")
        return sorted(sorted(map(int, id_list.split(","))) for (id_list,) in rows)

    def fetch_rows(self, query):
        with self.db.begin_read() as connection:
            return [tuple(row) for row in connection.exec_driver_sql(query)]

    def list_face_ids(self, picture_id):
        """Return the face IDs of `picture_id`, from left to right."""
        with self.db.begin_read() as connection:
            return connection.scalars(
                select(schema.detected_faces.c.id).filter_by(picture_id=picture_id).order_by("x")
            ).all()

    def mark_faces(self, picture_id, state, face_slice=slice(None)):
        query = "SELECT x + w / 2, y + h / 2 FROM detected_faces WHERE picture_id = ? ORDER BY id"
        with self.db.begin_write() as connection:
            centres = connection.exec_driver_sql(query, (picture_id,)).all()[face_slice]
            old_decisions = list_decisions(connection, picture_id, "mark")
            record_decisions(
                connection,
                [Decision(picture_id, "mark", *centre, value=state) for centre in centres if state],
                old_decisions,
            )

    def find_donors(self, picture_id, face_index=0):
        with self.db.begin_read() as connection:
            return find_donors(connection, picture_id, self.list_face_ids(picture_id)[face_index])
