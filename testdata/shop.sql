-- about: A small shop: a dozen changes and an ALTER TABLE.
-- servers: 8.4
-- options: --gtid-mode=ON --enforce-gtid-consistency=ON
SET time_zone = '+00:00', timestamp = 1735689600;
CREATE TABLE customers (id BINARY(16) PRIMARY KEY, name VARCHAR(40) NOT NULL, profile JSON);
CREATE TABLE orders (id BIGINT UNSIGNED PRIMARY KEY, customer BINARY(16) NOT NULL, status ENUM('new', 'paid', 'shipped') NOT NULL, total DECIMAL(10, 2) NOT NULL);
INSERT INTO customers VALUES (0x5F0C1A2B3D4E11EF9A6B0242AC110000, 'Café Zürich', '{"tier": "gold", "tags": ["wholesale"]}'), (0xC81D4E2EBCF24B1A8C3D7E5A91F30C77, '河边书店', NULL);
INSERT INTO orders VALUES (7, 0x5F0C1A2B3D4E11EF9A6B0242AC110000, 'new', 9.50), (8, 0xC81D4E2EBCF24B1A8C3D7E5A91F30C77, 'new', 120.00), (18446744073709551615, 0xC81D4E2EBCF24B1A8C3D7E5A91F30C77, 'new', 0.99);
SET timestamp = 1735693200;
BEGIN;
UPDATE orders SET status = 'paid', total = 12.00 WHERE id = 7;
UPDATE customers SET profile = JSON_SET(profile, '$.points', 12) WHERE profile IS NOT NULL;
COMMIT;
DELETE FROM orders WHERE id = 8;
SET timestamp = 1735776000;
ALTER TABLE orders ADD shipped TIMESTAMP NULL AFTER status;
UPDATE orders SET status = 'shipped', shipped = NOW() WHERE id = 7;
INSERT INTO orders VALUES (9, 0x5F0C1A2B3D4E11EF9A6B0242AC110000, 'new', NULL, -3.25);
UPDATE orders SET status = 'paid' WHERE id > 9;
DELETE FROM orders WHERE id = 9;
