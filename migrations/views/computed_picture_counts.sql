-- Aggregates over each picture's faces and pupils. Triggers materialise them in `picture_counts`.
CREATE VIEW computed_picture_counts AS
SELECT
    id AS picture_id,
    (SELECT count(*) FROM detected_faces WHERE picture_id = pictures.id) AS face_count,
    (SELECT count(*) FROM classified_faces WHERE picture_id = pictures.id AND eye_state = 'closed') AS closed_count,
    (SELECT count(*) FROM unrejected_pupils WHERE picture_id = pictures.id)
        + (SELECT count(*) FROM clicks WHERE picture_id = pictures.id) AS red_count,
    -- Weighted by squared area, so that small background faces contribute little.
    (
        SELECT sum(quality * w * h * w * h) / sum(w * h * w * h) FROM classified_faces WHERE picture_id = pictures.id
    ) AS quality,
    -- From 0 to 1. Focus and light saturate in most photos, so they are squared. A photo without a face gets a middling
    -- subject score, and faces add more the larger they are, up to a tenth of the picture.
    (0.4 + 0.6 * sharpness * sharpness) * (0.5 + 0.5 * exposure * exposure) * coalesce((
        SELECT 0.45 + 0.55 * (0.5 + min(0.5, 5 * sum(w * h) / (pictures.width * pictures.height))) * sum(
            w * h * (0.35 + 0.65 * coalesce(smile, 0.5)) * (0.5 + 0.5 * coalesce(facing, 0.5)) * (1 - coalesce(grimace, 0) / 2)
        ) / sum(w * h)
        FROM detected_faces WHERE picture_id = pictures.id
    ), 0.62) AS appeal,
    (SELECT count(*) FROM classified_faces WHERE picture_id = pictures.id AND blink) AS blink_count
FROM pictures
