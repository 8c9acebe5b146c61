-- Each picture's detected and clicked red pupils. A clicked pupil's id is the negative of its id in `clicks`.
CREATE VIEW effective_pupils AS
SELECT id, picture_id, face_id, x, y, r, score, source FROM unrejected_pupils
UNION ALL
SELECT
    -id, picture_id,
    (
        SELECT face.id FROM detected_faces AS face
        WHERE face.picture_id = clicks.picture_id
            AND clicks.x BETWEEN face.x AND face.x + face.w AND clicks.y BETWEEN face.y AND face.y + face.h
        ORDER BY face.w
    ),
    x, y, r, score, 'click'
FROM clicks
