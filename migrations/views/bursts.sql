-- One row per burst. The best photo is the file that represents its top-ranked shot.
CREATE VIEW bursts AS
SELECT burst.id, burst.taken_at, shot_count, files.id AS best_photo_id, files.path AS best_path, is_culled AS culled
FROM burst_summaries AS burst
CROSS JOIN files ON files.id = (SELECT min(id) FROM files WHERE picture_id = burst.best_picture_id)
