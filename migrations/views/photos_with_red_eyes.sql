CREATE VIEW photos_with_red_eyes AS
SELECT * FROM photos WHERE red_count > 0
