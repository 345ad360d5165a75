-- A typical business table, changed in batches: 600,000 inserts, 300,000 updates, 100,000 deletes.
CREATE DATABASE bench;
USE bench;
SET time_zone = '+00:00';
-- Not a recursive query, which MySQL 5.7 lacks. Temporary tables stay out of a row log.
CREATE TEMPORARY TABLE thousand (k INT PRIMARY KEY);
CREATE TABLE orders (
  id BIGINT UNSIGNED PRIMARY KEY,
  uuid BINARY(16) NOT NULL,
  customer_id INT NOT NULL,
  status ENUM('new', 'paid', 'shipped', 'returned') NOT NULL,
  quantity SMALLINT UNSIGNED NOT NULL,
  total DECIMAL(12, 2) NOT NULL,
  weight DOUBLE,
  email VARCHAR(120) NOT NULL,
  note VARCHAR(255),
  due DATE,
  created DATETIME(6) NOT NULL,
  updated TIMESTAMP NOT NULL
);
DELIMITER //
CREATE PROCEDURE run() BEGIN
  DECLARE b INT DEFAULT 1;
  WHILE b <= 1000 DO
    INSERT INTO thousand VALUES (b);
    SET b = b + 1;
  END WHILE;
  SET b = 0;
  WHILE b < 600000 DO
    INSERT INTO orders
    SELECT i, UNHEX(MD5(i)), CRC32(i) % 250000, 1 + i % 4, 1 + CRC32(i) % 40, CRC32(i) % 9000000 / 100,
      CRC32(-i) % 50000 / 7e0, CONCAT(LEFT(SHA1(i), 6 + i % 9), '@example.com'),
      ELT(1 + CRC32(i) % 5, NULL, 'Leave it at the door', CONCAT('请在工作日送达 #', i), 'Ring twice, ask for "the café"', NULL),
      '2025-01-01' + INTERVAL i % 700 DAY, '2024-06-01' + INTERVAL i * 31415927 MICROSECOND,
      '2024-06-01' + INTERVAL i * 37 SECOND
    FROM (SELECT b + k AS i FROM thousand) n;
    SET b = b + 1000;
  END WHILE;
  SET b = 0;
  WHILE b < 600000 DO
    UPDATE orders SET total = total + 1, updated = updated + INTERVAL 1 DAY WHERE id > b AND id <= b + 500;
    SET b = b + 1000;
  END WHILE;
  SET b = 0;
  WHILE b < 600000 DO
    DELETE FROM orders WHERE id > b AND id <= b + 1000;
    SET b = b + 6000;
  END WHILE;
END//
CALL run()//
