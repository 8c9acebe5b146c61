-- Each detected face with its eye state. Only this view derives eye states from scores and marks. One row per face
-- of a picture, regardless of how many files contain that picture.
CREATE VIEW classified_faces AS
SELECT
    id, picture_id, x, y, w, h, eye_state, mark,
    CASE WHEN eye_state = 'unknown' THEN CASE WHEN mark IS NULL THEN reason ELSE 'marked' END END AS reason,
    closed_score, left_closed_score, right_closed_score, red_score, sharpness, exposure, yaw, pitch, roll,
    clarity * (1 - blink_penalty * CASE
        WHEN mark = 'open' THEN 0
        WHEN mark = 'closed' OR (mark IS NULL AND video_verdict = 'blink') THEN 1
        WHEN eye_state = 'open' THEN min(closed_score, closed_threshold)
        WHEN eye_state = 'closed' THEN is_unintended * max(closed_score, closed_threshold)
        ELSE 0.5  -- wink, down or unknown: ranks between open and closed
    END) AS quality,
    landmarks, appearance, smile, facing, grimace, down_score, lid_gap,
    eye_state = 'closed' AND is_unintended AS blink, blink_score,
    -- Only these faces may receive invented eyes without review.
    coalesce(
        mark = 'closed',
        eye_state = 'closed' AND is_unintended AND closed_score >= 0.6 AND blink_score >= 0.8
            AND abs(yaw) < 25 AND abs(pitch) < 22 AND coalesce(grimace, 0) < 0.5
            -- If there are other faces and none faces the camera, the photo is not posed.
            AND coalesce((
                SELECT max(other.facing) >= 0.5 FROM detected_faces AS other
                WHERE other.picture_id = subject.picture_id AND other.id != subject.id AND other.w > subject.w / 2
            ), 1),
        0
    ) AS is_confident_blink
FROM (
    SELECT
        face.*, thresholds.blink_penalty, thresholds.closed_threshold,
        coalesce(mark, CASE
            WHEN reason IS NOT NULL THEN 'unknown'
            WHEN video_verdict = 'blink' THEN 'closed'
            WHEN video_verdict = 'open' THEN 'open'
            -- Habitually narrow eyes are open, unless the odds of closed are at least 10 times the person's baseline.
            WHEN closed_score >= thresholds.closed_threshold THEN CASE WHEN EXISTS (
                SELECT 1 FROM eye_baselines WHERE face_id = face.id AND baseline_closed_score < 0.75
                    AND closed_score * (1 - baseline_closed_score) < 10 * baseline_closed_score * (1 - closed_score)
            ) THEN 'open' ELSE 'closed' END
            WHEN down_score >= 0.5 THEN 'down'
            -- A partial blink: an ambiguous score, and a lid gap far below the person's baseline.
            WHEN closed_score >= thresholds.closed_threshold / 3 AND EXISTS (
                SELECT 1 FROM eye_baselines WHERE face_id = face.id AND lid_gap < 0.55 * baseline_lid_gap
            ) THEN 'closed'
            WHEN max(left_closed_score, right_closed_score) >= thresholds.min_wink_closed_score
                AND min(left_closed_score, right_closed_score) < thresholds.max_wink_open_score THEN 'wink'
            ELSE 'open'
        END) AS eye_state,
        -- Whether the eyes, if closed, are blinking. The literal 0.6 is `findings.BLINK_SCORE_THRESHOLD`.
        CASE
            WHEN mark IS NOT NULL OR video_verdict = 'blink' THEN 1
            WHEN video_verdict = 'lowered' THEN 0
            -- The cascade method and earlier analyses have no blink score.
            WHEN blink_score IS NULL OR blink_score >= 0.6 THEN 1
            -- Less evidence suffices if another frame shows the person with open eyes and a similar smile.
            ELSE blink_score >= 0.3 AND EXISTS (
                SELECT 1 FROM eye_baselines WHERE face_id = face.id AND baseline_lid_gap IS NOT NULL
            )
        END AS is_unintended
    FROM (
        -- Few pictures have a mark, so testing that first is several times faster than matching every face.
        SELECT *, CASE WHEN picture_id IN (SELECT picture_id FROM marks) THEN (
            SELECT state FROM marks WHERE id = (SELECT max(mark_id) FROM marked_faces WHERE face_id = detected_faces.id)
        ) END AS mark
        FROM detected_faces
    ) AS face
    JOIN thresholds ON thresholds.id = 1
) AS subject
