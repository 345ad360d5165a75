-- about: Transactions in zstd payload events.
-- servers: 8.0
CREATE TABLE posts (id INT PRIMARY KEY, body TEXT);
CREATE TABLE counters (id INT PRIMARY KEY, n INT UNSIGNED);
SET SESSION binlog_transaction_compression = ON;
INSERT INTO posts VALUES (1, REPEAT('again and ', 50));
BEGIN;
INSERT INTO posts VALUES (2, REPEAT('more ', 40)), (3, 'brief');
INSERT INTO counters VALUES (1, 4000000000);
UPDATE posts SET body = CONCAT(body, 'again') WHERE id = 1;
COMMIT;
SET SESSION binlog_transaction_compression = OFF;
UPDATE counters SET n = n + 1;
SET SESSION binlog_transaction_compression = ON;
DELETE FROM posts WHERE id < 3;
