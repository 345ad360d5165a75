-- zstd transaction payloads, large and small: 600,000 inserts in batches of 200, then 60,000 single updates.
CREATE DATABASE bench;
USE bench;
SET binlog_transaction_compression = ON, time_zone = '+00:00';
CREATE TABLE visits (
  id BIGINT PRIMARY KEY,
  session BINARY(16) NOT NULL,
  url VARCHAR(200) NOT NULL,
  agent VARCHAR(200) NOT NULL,
  status SMALLINT NOT NULL,
  millis INT UNSIGNED NOT NULL,
  at TIMESTAMP(3) NOT NULL
);
DELIMITER //
CREATE PROCEDURE run() BEGIN
  DECLARE b INT DEFAULT 0;
  WHILE b < 600000 DO
    INSERT INTO visits
    WITH RECURSIVE n (i) AS (SELECT b + 1 UNION ALL SELECT i + 1 FROM n WHERE i < b + 200)
    SELECT i, UNHEX(MD5(i)), CONCAT('https://example.com/products/', CRC32(i) % 50000, '?ref=', LEFT(SHA1(i), 24)),
      CONCAT('Mozilla/5.0 (', ELT(1 + i % 3, 'X11; Linux x86_64', 'Windows NT 10.0', 'Macintosh'), ') Firefox/', 100 + i % 40),
      ELT(1 + CRC32(i) % 4, 200, 200, 304, 404), CRC32(-i) % 3000, '2025-01-01' + INTERVAL i * 317000 MICROSECOND
    FROM n;
    SET b = b + 200;
  END WHILE;
  SET b = 0;
  WHILE b < 600000 DO
    UPDATE visits SET millis = millis + 1 WHERE id = b + 1;
    SET b = b + 10;
  END WHILE;
END//
CALL run()//
