-- A click that is rejected later stays in `decisions`, so that removing the rejection restores it.
CREATE VIEW clicks AS
SELECT id, picture_id, x, y, r, CAST(value AS REAL) AS score FROM decisions AS click
WHERE kind = 'click' AND NOT EXISTS (
    SELECT 1 FROM rejected_pupils AS other
    WHERE other.picture_id = click.picture_id
        AND max(abs(other.x - click.x), abs(other.y - click.y)) <= other.r + click.r
)
