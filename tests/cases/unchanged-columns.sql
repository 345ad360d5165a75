-- about: An update's images can have the same bytes in other columns, when a NULL moves or a length changes. Names and strings have lengths around those at which they stop being copied as one block.
-- servers: 5.7 8.4 mariadb mariadb-11.8
CREATE TABLE t (
  id INT PRIMARY KEY, a INT, b INT, c VARBINARY(40), d VARBINARY(40), e TINYINT, f TINYINT, g TINYINT, h TINYINT,
  a_name_of_twenty_seven_char TEXT, a_name_of_twenty_eight_chars TEXT, `a "quoted" name that is longer than any block` INT
) CHARSET utf8mb4;
INSERT INTO t VALUES (1, 0, NULL, '', X'00', 0, 0, NULL, 0, '', NULL, NULL), (2, NULL, 7, REPEAT('x', 32), REPEAT('x', 33), NULL, 1, 1, 1, 'é', 'é', 1);
UPDATE t SET a = NULL, b = 0, g = 0, h = NULL WHERE id = 1;
UPDATE t SET c = X'00', d = '' WHERE id = 1;
UPDATE t SET a = 7, b = NULL, c = REPEAT('x', 33), d = REPEAT('x', 32), e = 1, h = NULL WHERE id = 2;
UPDATE t SET `a "quoted" name that is longer than any block` = id + 1;
UPDATE t SET id = id + 10;
CREATE TABLE lengths (n INT PRIMARY KEY);
INSERT INTO lengths VALUES (0), (1), (2), (3), (4), (6), (7), (8), (14), (15), (16), (30), (31), (32), (47), (61), (62), (63), (64);
CREATE TABLE marks (n INT PRIMARY KEY, mark VARCHAR(1)) CHARSET utf8mb4;
INSERT INTO marks VALUES (1, ''), (2, '"'), (3, '\\'), (4, '\n'), (5, 'é'), (6, '😀');
CREATE TABLE strings (id INT PRIMARY KEY, head TEXT, middle TEXT, tail TEXT, document JSON) CHARSET utf8mb4;
INSERT INTO strings
SELECT 10 * lengths.n + marks.n, CONCAT(mark, REPEAT('a', lengths.n)), INSERT(REPEAT('a', lengths.n), 1 + lengths.n DIV 2, 0, mark),
  CONCAT(REPEAT('a', lengths.n), mark), JSON_OBJECT(CONCAT(REPEAT('k', lengths.n), mark), CONCAT(mark, REPEAT('v', lengths.n)))
FROM lengths, marks;
UPDATE strings SET middle = head;
