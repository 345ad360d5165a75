-- about: DDL with character_set_collations before its charsets, VECTOR, and a TIMESTAMP past 2038.
-- servers: mariadb-11.8
SET NAMES latin1, time_zone = '+00:00';
CREATE TABLE notes (id INT PRIMARY KEY, mood ENUM('é', 'b') CHARSET utf8mb4, v VECTOR(2), due TIMESTAMP(3) NULL) WITH SYSTEM VERSIONING;
INSERT INTO notes VALUES (1, 1, VEC_FromText('[0.5, -2]'), '2106-02-07 06:28:15.999');
UPDATE notes SET due = '2040-01-01 00:00:00';
DELETE FROM notes;
