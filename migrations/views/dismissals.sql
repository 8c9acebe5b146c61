CREATE VIEW dismissals AS
SELECT picture_id FROM decisions WHERE kind = 'no_copy'
