-- The cover is computed on each query, so that it follows picks, rejects and ratings at once.
CREATE VIEW events AS
SELECT
    event.id,
    event.title,
    event.starts_at,
    event.ends_at,
    event.photo_count,
    (
        SELECT files.id
        FROM catalogue_entries AS catalogue
        CROSS JOIN files ON files.id = catalogue.file_id
        CROSS JOIN pictures ON pictures.id = files.picture_id
        LEFT JOIN picture_counts ON picture_counts.picture_id = files.picture_id
        WHERE catalogue.event_id = event.id
        ORDER BY
            pictures.choice IS 'reject',
            coalesce(catalogue.rating, 0) DESC,
            pictures.choice IS 'pick' DESC,
            coalesce(pictures.burst_rank, 1) > 1,
            picture_counts.blink_count + picture_counts.red_count > 0,
            coalesce(picture_counts.quality, pictures.sharpness * pictures.exposure / 2) DESC,
            files.version_rank,
            files.id
        LIMIT 1
    ) AS cover_photo_id
FROM event_summaries AS event
