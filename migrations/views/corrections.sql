-- The corrections in each copy on disk. The box bounds the face or the pupil. The donor columns are null if the donor
-- photo was removed, or if the index was created after the copy.
CREATE VIEW corrections AS
SELECT
    files.id AS photo_id, files.path, copies.path_text AS fixed_path, kind, method,
    (
        SELECT face_id FROM (
            SELECT
                id AS face_id,
                min(abs(2 * (x - correction.x) + w - correction.w) + abs(2 * (y - correction.y) + h - correction.h))
            FROM detected_faces
            WHERE picture_id = files.picture_id
                AND correction.x + correction.w / 2 BETWEEN x AND x + w
                AND correction.y + correction.h / 2 BETWEEN y AND y + h
        )
    ) AS face_id,
    (
        SELECT id FROM detected_faces
        WHERE picture_id = donor.id AND donor_x BETWEEN x AND x + w AND donor_y BETWEEN y AND y + h
            AND EXISTS (SELECT 1 FROM files WHERE picture_id = donor.id)
    ) AS donor_face_id,
    (SELECT min(id) FROM files WHERE picture_id = donor.id) AS donor_photo_id,
    correction.x, correction.y, correction.w, correction.h,
    correction.run_id, coalesce(correction.created_at, copies.written_at) AS created_at
FROM copies
JOIN files ON files.path_bytes = copies.original_path
JOIN copy_corrections AS correction ON correction.copy_id = copies.id
LEFT JOIN pictures AS donor ON donor.hash = correction.donor_picture_hash
WHERE copies.state IN ('written', 'edited')
