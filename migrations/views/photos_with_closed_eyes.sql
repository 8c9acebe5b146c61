CREATE VIEW photos_with_closed_eyes AS
SELECT * FROM photos WHERE closed_count > 0
