-- An unreadable file has no picture, so it is identified by its size and mtime, with either its inode or its name. The
-- inode survives a rename, and the name survives a restore or a remount.
CREATE VIEW failure_keys AS
SELECT
    id AS file_id,
    printf('%d %d %d', size, mtime_ns, inode) AS inode_key,
    printf(
        '%d %d name:%s', size, mtime_ns,
        hex(substr(path_bytes, 1 + (SELECT length(path_bytes) FROM directories WHERE id = directory_id)))
    ) AS name_key
FROM files WHERE status = 'failed'
