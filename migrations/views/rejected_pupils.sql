CREATE VIEW rejected_pupils AS
SELECT id, picture_id, x, y, r FROM decisions WHERE kind = 'not_red'
