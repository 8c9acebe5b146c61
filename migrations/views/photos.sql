-- One row per file. The analysis columns are null while the file is waiting, and if it failed.
CREATE VIEW photos AS
SELECT
    files.id,
    files.path,
    CASE
        WHEN files.directory_id IN (SELECT id FROM directories WHERE offline_reason IS NOT NULL) THEN 'offline'
        ELSE files.status
    END AS status,
    files.error,
    pictures.width,
    pictures.height,
    files.taken_at,
    pictures.analysed_at,
    picture_counts.face_count,
    picture_counts.closed_count,
    picture_counts.red_count,
    picture_counts.quality,
    pictures.burst_id,
    coalesce(fix_states.fix_status, 'none') AS fix_status,
    fix_states.fix_note,
    fix_states.fixed_path,
    files.path_bytes,
    contents.camera,
    pictures.sharpness,
    pictures.sharpness < (SELECT min_sharpness FROM thresholds) AS blurry,
    files.is_backlog AS backlog,
    files.picture_id,
    pictures.exposure,
    coalesce(pictures.shot_id, pictures.id) AS shot_id,
    files.version_rank,
    pictures.burst_rank,
    pictures.burst_reason,
    pictures.choice,
    pictures.choice IS 'reject' OR keeper.id IS NOT NULL AS spare,
    coalesce(contents.has_video, 0) OR EXISTS (
        SELECT 1 FROM companions WHERE file_id = files.id AND kind = 'video' AND companions.error IS NULL
    ) AS has_motion,
    (
        SELECT CASE WHEN count(companions.error) = count(*) THEN min(companions.error) END
        FROM companions WHERE file_id = files.id AND kind = 'video'
    ) AS motion_note,
    keeper.id AS keeper_id,
    iif(pictures.choice = 'reject', 'You rejected it.', 'A retake of ' || keeper.path) AS spare_reason,
    coalesce(pictures.sequence_kind, iif(catalogue.exposure_mode = 2, 'bracket', NULL)) AS sequence_kind,
    CASE
        WHEN catalogue.is_screenshot THEN 'screenshot'
        WHEN contents.camera IS NOT NULL THEN replace(pictures.image_kind, 'screenshot', 'document')
        ELSE pictures.image_kind
    END AS kind,
    files.size AS size_bytes,
    substr(files.taken_at, 1, 19) AS taken_local,
    files.date_source,
    catalogue.rating,
    catalogue.caption,
    catalogue.lens,
    catalogue.iso,
    catalogue.f_number,
    catalogue.focal_length_mm,
    catalogue.exposure_seconds,
    catalogue.latitude,
    catalogue.longitude,
    catalogue.city,
    catalogue.country,
    catalogue.event_id,
    -- docs/highlights.md explains the ranges. A shot's main version differs from its reference version if it is an edit.
    CASE
        WHEN picture_counts.appeal IS NULL THEN NULL
        WHEN pictures.choice = 'reject' OR catalogue.rating < 0 OR pictures.image_kind != 'photo' OR catalogue.is_screenshot
            THEN 0
        WHEN catalogue.rating > 0 OR pictures.choice = 'pick' OR pictures.is_main_version > pictures.is_reference_version
            THEN 0.7 + 0.06 * (picture_counts.appeal - 1 + max(
                coalesce(catalogue.rating, 0),
                3 * (pictures.choice IS 'pick' OR pictures.is_main_version > pictures.is_reference_version)
            ))
        WHEN pictures.sharpness < (SELECT min_sharpness FROM thresholds) OR pictures.exposure < 0.3 THEN 0
        ELSE 0.7 * picture_counts.appeal
            * iif(pictures.burst_id IS NULL, 0.85, iif(pictures.burst_rank > 1, 0.8, coalesce(
                (SELECT min(1, 0.85 + 0.03 * shot_count) FROM burst_summaries WHERE id = pictures.burst_id), 0.85
            )))
            * CASE
                WHEN picture_counts.blink_count = 0 THEN 1
                WHEN fix_states.fix_status = 'pending' AND (pictures.burst_id OR contents.has_video OR EXISTS (
                    SELECT 1 FROM companions WHERE file_id = files.id AND kind = 'video' AND companions.error IS NULL
                )) THEN 1
                WHEN picture_counts.blink_count <= (
                    SELECT count(*) FROM copies JOIN copy_corrections ON copy_id = copies.id
                    WHERE original_path = files.path_bytes AND state = 'written' AND method IN ('donor', 'motion')
                ) THEN 1
                ELSE 0.6
            END
    END AS highlight_score,
    picture_counts.blink_count
FROM files
LEFT JOIN picture_counts ON picture_counts.picture_id = files.picture_id
LEFT JOIN pictures ON pictures.id = files.picture_id
LEFT JOIN contents ON contents.id = files.content_id
LEFT JOIN catalogue_entries AS catalogue ON catalogue.file_id = files.id
LEFT JOIN fix_states ON fix_states.file_id = files.id
LEFT JOIN files AS keeper ON keeper.id = (
    SELECT candidate.id FROM files AS candidate CROSS JOIN directories ON directories.id = candidate.directory_id
    WHERE candidate.picture_id = pictures.keeper_id AND offline_reason IS NULL ORDER BY candidate.id LIMIT 1
)
