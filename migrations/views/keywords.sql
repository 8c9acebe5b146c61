-- The user's keywords, without those that albumd exports.
CREATE VIEW keywords AS SELECT file_id AS photo_id, keyword FROM file_keywords
