-- about: Events without checksums, and version 1 rows events.
-- servers: 5.7
-- options: --binlog-checksum=NONE --log-bin-use-v1-row-events
CREATE TABLE notes (id INT PRIMARY KEY, title VARCHAR(20), stars INT, body TEXT);
INSERT INTO notes VALUES (1, 'first', NULL, REPEAT('one ', 100)), (2, 'second', 4, 'two');
UPDATE notes SET title = 'edited' WHERE id = 1;
UPDATE notes SET stars = NULL, body = 'new text' WHERE id = 2;
DELETE FROM notes WHERE id = 1;
