-- Detected red pupils, excluding those that overlap a rejection or a click.
CREATE VIEW unrejected_pupils AS
SELECT * FROM detected_pupils AS pupil
WHERE NOT EXISTS (
    SELECT 1 FROM rejected_pupils AS other
    WHERE other.picture_id = pupil.picture_id
        AND max(abs(other.x - pupil.x), abs(other.y - pupil.y)) <= other.r + pupil.r
) AND NOT EXISTS (
    SELECT 1 FROM clicks AS other
    WHERE other.picture_id = pupil.picture_id
        AND max(abs(other.x - pupil.x), abs(other.y - pupil.y)) <= other.r + pupil.r
)
