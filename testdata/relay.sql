-- about: Two relay logs, with one transaction that starts in the first and ends in the second.
-- servers: mariadb
-- kind: relay
CREATE TABLE pages (id INT PRIMARY KEY, body TEXT);
BEGIN;
INSERT INTO pages VALUES (1, REPEAT('first ', 700));
INSERT INTO pages VALUES (2, 'second');
COMMIT;
