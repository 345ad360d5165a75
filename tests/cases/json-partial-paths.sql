-- about: The paths of partial updates quote and escape odd keys, and their edits nest and shift array elements.
-- servers: 8.0 8.4 9.6
SET SESSION binlog_row_value_options = 'PARTIAL_JSON';
CREATE TABLE docs (id INT PRIMARY KEY, doc JSON);
INSERT INTO docs VALUES (1, JSON_OBJECT('pad', REPEAT('x', 2000), '', 1, 'a b', 1, 'a.b', 1, 'q"t', 1, 'b\\s', 1, 'n\nl', 1, CHAR(1 USING utf8mb4), 1, 'é', 1, '🦀', 1, '*', 1, '$', 1, '[0]', 1, '1st', 1, 'list', JSON_ARRAY(1, JSON_ARRAY(2, 3, JSON_OBJECT('k', 'a long value')), 4, 'a long string'), 'text', REPEAT('t', 200)));
UPDATE docs SET doc = JSON_SET(doc, '$.""', 2, '$."a b"', 3, '$."a.b"', 4, '$."q\\"t"', 5, '$."b\\\\s"', 6, '$."n\\nl"', 7, '$."\\u0001"', 8);
UPDATE docs SET doc = JSON_REPLACE(doc, '$."é"', 2, '$."🦀"', 3, '$."*"', 4, '$."$"', 5, '$."[0]"', 6, '$."1st"', 7);
UPDATE docs SET doc = JSON_SET(JSON_REMOVE(doc, '$.list[0]'), '$.list[0][2].k', 'short', '$.list[last]', 'end');
UPDATE docs SET doc = JSON_SET(doc, '$.list[0][2].new', JSON_OBJECT('deep', JSON_ARRAY()), '$.list[0][2].new.deep[5]', 1.5e0, '$.aa', NULL, '$.b', TRUE);
UPDATE docs SET doc = JSON_ARRAY_INSERT(doc, '$.list[1]', 'between');
UPDATE docs SET doc = JSON_SET(doc, '$.text', 12.50, '$.aa[0]', DATE '2020-02-29', '$.b[1]', 'wrapped');
UPDATE docs SET doc = JSON_REMOVE(doc, '$.list[last - 1]', '$."q\\"t"', '$.""', '$.absent');
UPDATE docs SET doc = JSON_SET(doc, '$.absent.deeper', 1), id = 2;
UPDATE docs SET doc = JSON_SET(doc, '$.text', REPEAT('g', 70000));
UPDATE docs SET doc = JSON_SET(doc, '$.list[0][0]', 100000);
