CREATE VIEW reviews AS
SELECT picture_id, value AS reviewed_at FROM decisions WHERE kind = 'reviewed'
