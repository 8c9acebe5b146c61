from albumd.db.database import get_raw_connection
from albumd.people.eye_donors import find_donors
from benchmarks.large_index import create_large_library


def test_unrelated_red_eyes_do_not_increase_donor_search_steps():
    with create_large_library(200) as library, library.db.begin_write() as connection:
        raw_connection = get_raw_connection(connection)
        face_id, picture_id = raw_connection.execute("SELECT id, picture_id FROM detected_faces ORDER BY id").fetchone()

        def count_steps():
            steps = []
            raw_connection.set_progress_handler(lambda: steps.append(1), 1)
            find_donors(connection, picture_id, face_id)
            raw_connection.set_progress_handler(None, 1)
            return len(steps)

        baseline_step_count = count_steps()
        raw_connection.execute(
            """INSERT INTO detected_pupils (picture_id, x, y, r, score, source)
            SELECT picture_id, x, y, 5, 1, 'search' FROM detected_faces WHERE picture_id > 50"""
        )
        assert 0 < count_steps() <= baseline_step_count
