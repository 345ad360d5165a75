-- about: Updates logged as edits to JSON documents.
-- servers: 8.4
SET SESSION binlog_row_value_options = 'PARTIAL_JSON';
CREATE TABLE carts (id INT PRIMARY KEY, a JSON, note VARCHAR(20), b JSON);
INSERT INTO carts VALUES
  (1, JSON_OBJECT('pad', REPEAT('x', 300), 'state', 'waiting', 'items', JSON_ARRAY(1, 2, 3), 'coupon', 'spring'), 'one', JSON_OBJECT('pad', REPEAT('y', 300), 'n', 1)),
  (2, JSON_OBJECT('pad', REPEAT('z', 300), 'state', 'waiting', 'items', JSON_ARRAY()), 'two', NULL);
UPDATE carts SET a = JSON_REPLACE(a, '$.state', 'paid');
UPDATE carts SET a = JSON_REMOVE(a, '$.coupon', '$.items[0]'), note = 'edited' WHERE id = 1;
UPDATE carts SET b = JSON_SET(b, '$.n', 2, '$.added', JSON_ARRAY('k', NULL)) WHERE id = 1;
UPDATE carts SET a = JSON_SET(a, '$.items[9]', 44), b = '{"whole": true}';
UPDATE carts SET note = 'no json change' WHERE id = 2;
DELETE FROM carts WHERE id = 1;
