-- about: log_bin_compress changes the types of query and rows events.
-- servers: mariadb mariadb-11.8
SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10;
CREATE TABLE notes (id INT PRIMARY KEY, title VARCHAR(20), stars INT, body TEXT);
INSERT INTO notes VALUES (1, 'first', NULL, REPEAT('one ', 100)), (2, 'second', 4, 'two');
UPDATE notes SET title = 'edited' WHERE id = 1;
UPDATE notes SET stars = NULL, body = 'new text' WHERE id = 2;
DELETE FROM notes WHERE id = 1;
ALTER TABLE notes ADD mood ENUM('calm', 'cross') FIRST;
INSERT INTO notes VALUES ('cross', 3, 'large', 1, REPEAT('x', 65535));
TRUNCATE TABLE notes;
SET GLOBAL log_bin_compress = DEFAULT, GLOBAL log_bin_compress_min_len = DEFAULT;
