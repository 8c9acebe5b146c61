CREATE VIEW marks AS
SELECT id, picture_id, x, y, value AS state FROM decisions WHERE kind = 'mark'
