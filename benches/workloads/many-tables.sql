-- 300 tables of five shapes, written in turn: 100,000 transactions that each insert into three of them.
-- No table map is ever the same as the one before.
CREATE DATABASE bench;
USE bench;
SET time_zone = '+00:00';
DELIMITER //
CREATE PROCEDURE run() BEGIN
  DECLARE i INT DEFAULT 0;
  WHILE i < 300 DO
    SET @sql = CONCAT('CREATE TABLE tenant_', i, ' (id INT PRIMARY KEY, name VARCHAR(', 40 + i, '), extra ',
      ELT(1 + i % 5, 'BIGINT UNSIGNED', 'DECIMAL(14, 3)', 'DOUBLE', 'VARCHAR(20)', 'INT'),
      ', state ENUM(''open'', ''closed'') DEFAULT ''open'', seen DATETIME(', i % 7, ') DEFAULT ''2025-03-04 05:06:07'')');
    PREPARE statement FROM @sql;
    EXECUTE statement;
    SET i = i + 1;
  END WHILE;
  SET i = 0;
  WHILE i < 300000 DO
    IF i % 3 = 0 THEN START TRANSACTION; END IF;
    SET @sql = CONCAT('INSERT INTO tenant_', i * 7 % 300, ' (id, name, extra) VALUES (', i, ', ''', LEFT(SHA1(i), 8 + i % 30), ''', ',
      CRC32(i) % 1000000, ')');
    PREPARE statement FROM @sql;
    EXECUTE statement;
    IF i % 3 = 2 THEN COMMIT; END IF;
    SET i = i + 1;
  END WHILE;
END//
CALL run()//
