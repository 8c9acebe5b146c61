CREATE VIEW dismissed_failures AS
SELECT file_id FROM failure_keys
WHERE inode_key IN (SELECT value FROM decisions WHERE kind = 'put_aside')
    OR name_key IN (SELECT value FROM decisions WHERE kind = 'put_aside')
