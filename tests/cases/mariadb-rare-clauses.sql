-- about: Spellings that only MariaDB takes.
-- servers: mariadb mariadb-11.8
CREATE TABLE keyed (id INT PRIMARY KEY, n INT, period VARCHAR(3));
ALTER TABLE keyed DROP CONSTRAINT PRIMARY KEY;
INSERT INTO keyed VALUES (1, 2, 'a'), (1, 2, 'a');
CREATE TABLE shapes (id INT, g GEOMETRY(3));
INSERT INTO shapes VALUES (1, POINT(1, 2));
CREATE OR REPLACE TABLE copied LIKE information_schema.columns;
INSERT IGNORE INTO copied (table_name) VALUES ('é');
