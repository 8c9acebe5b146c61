-- Pairs of a RAW or HEIC file and the JPEG of the same shot in its directory. Two cameras can use the same file name,
-- so the capture times must be within 10 seconds if both are known.
CREATE VIEW jpeg_twins AS
SELECT source.id AS file_id, jpeg.id AS jpeg_id
FROM files AS source
JOIN files AS jpeg ON jpeg.path_bytes = source.jpeg_twin_path AND jpeg.status != 'failed'
WHERE coalesce(
    abs(
        (SELECT strftime('%s', substr(taken_at, 1, 19)) FROM contents WHERE id = source.content_id)
        - (SELECT strftime('%s', substr(taken_at, 1, 19)) FROM contents WHERE id = jpeg.content_id)
    ) <= 10,
    1
)
