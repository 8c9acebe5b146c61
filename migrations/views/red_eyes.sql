CREATE VIEW red_eyes AS
SELECT pupil.id, files.id AS photo_id, face_id, files.path, x, y, r, score, source
FROM files
JOIN effective_pupils AS pupil ON pupil.picture_id = files.picture_id
