-- sysbench's table and its oltp_write_only transaction: 100,000 rows loaded, then 40,000 transactions of
-- two updates, a delete and an insert.
CREATE DATABASE bench;
USE bench;
SET cte_max_recursion_depth = 1000000;
CREATE TABLE sbtest1 (
  id INT NOT NULL AUTO_INCREMENT PRIMARY KEY,
  k INT NOT NULL DEFAULT 0,
  c CHAR(120) NOT NULL DEFAULT '',
  pad CHAR(60) NOT NULL DEFAULT '',
  KEY k_1 (k)
);
CREATE FUNCTION digits(seed INT, runs INT) RETURNS VARCHAR(120) DETERMINISTIC
  RETURN LEFT(REPEAT(CONCAT(LPAD(CRC32(seed) * 23, 11, 0), '-', LPAD(CRC32(-seed) * 23, 11, 0), '-'), 5), runs * 12 - 1);
INSERT INTO sbtest1
WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100000)
SELECT i, 1 + CRC32(i) % 100000, digits(i, 10), digits(i + 1, 5) FROM n;
DELIMITER //
CREATE PROCEDURE run() BEGIN
  DECLARE i INT DEFAULT 0;
  DECLARE replaced INT;
  WHILE i < 40000 DO
    SET replaced = 1 + CRC32(i + 80000) % 100000;
    START TRANSACTION;
    UPDATE sbtest1 SET k = k + 1 WHERE id = 1 + CRC32(i) % 100000;
    UPDATE sbtest1 SET c = digits(i + 200000, 10) WHERE id = 1 + CRC32(i + 40000) % 100000;
    DELETE FROM sbtest1 WHERE id = replaced;
    INSERT INTO sbtest1 VALUES (replaced, 1 + CRC32(-i) % 100000, digits(i + 300000, 10), digits(i + 400000, 5));
    COMMIT;
    SET i = i + 1;
  END WHILE;
END//
CALL run()//
