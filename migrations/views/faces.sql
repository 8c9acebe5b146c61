-- Duplicates of a photo share face ids, so a mark on one applies to all.
CREATE VIEW faces AS
SELECT
    face.id, files.id AS photo_id, files.path, x, y, w, h, eye_state, reason,
    closed_score, left_closed_score, right_closed_score, red_score, sharpness, exposure, yaw, pitch, quality,
    roll, mark, down_score, face_names.name AS person, smile, facing, grimace, blink, blink_score
FROM files
JOIN classified_faces AS face ON face.picture_id = files.picture_id
LEFT JOIN face_names ON face_names.file_id = files.id AND face_names.face_id = face.id
