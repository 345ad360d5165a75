-- Updates logged as edits to a JSON document: 50,000 inserts, 150,000 partial updates. Applying the edits dominates.
CREATE DATABASE bench;
USE bench;
SET cte_max_recursion_depth = 1000000, binlog_row_value_options = 'PARTIAL_JSON';
CREATE TABLE carts (id INT PRIMARY KEY, version INT NOT NULL, cart JSON NOT NULL);
INSERT INTO carts
WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50000)
SELECT i, 0, JSON_OBJECT('state', 'waiting', 'coupon', LEFT(MD5(i), 8), 'total', CRC32(i) % 100000 / 1e2,
  'customer', JSON_OBJECT('name', LEFT(SHA1(i), 12), 'address', JSON_OBJECT('city', 'Kraków', 'street', SHA1(-i))),
  'items', JSON_ARRAY(JSON_OBJECT('sku', MD5(i), 'count', 1), JSON_OBJECT('sku', MD5(-i), 'count', 2)))
FROM n;
UPDATE carts SET version = 1, cart = JSON_REPLACE(cart, '$.state', 'paid');
UPDATE carts SET version = 2, cart = JSON_SET(cart, '$.items[1].count', 3, '$.customer.address.floor', id % 20);
UPDATE carts SET version = 3, cart = JSON_REMOVE(cart, '$.coupon', '$.items[0]');
