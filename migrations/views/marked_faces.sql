-- Matches a mark to each face that contains it in the central half of its box. The margin tolerates a slightly
-- different box after re-analysis.
CREATE VIEW marked_faces AS
SELECT marks.id AS mark_id, face.id AS face_id
FROM marks
JOIN detected_faces AS face ON face.picture_id = marks.picture_id
    AND abs(marks.x - face.x - face.w / 2) <= face.w / 4
    AND abs(marks.y - face.y - face.h / 2) <= face.h / 4
