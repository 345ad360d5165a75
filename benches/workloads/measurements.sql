-- Floats, doubles, TIME, SET, BIT and YEAR: 800,000 inserts, 200,000 updates. Number formatting dominates.
CREATE DATABASE bench;
USE bench;
SET cte_max_recursion_depth = 1000000;
CREATE TABLE measurements (
  id INT UNSIGNED PRIMARY KEY,
  sensor MEDIUMINT NOT NULL,
  temperature FLOAT NOT NULL,
  humidity FLOAT,
  voltage FLOAT NOT NULL,
  latitude DOUBLE NOT NULL,
  longitude DOUBLE NOT NULL,
  flux DOUBLE,
  taken TIME(3) NOT NULL,
  drift TIME(6) NOT NULL,
  uptime TIME NOT NULL,
  alarms SET('hot', 'cold', 'wet', 'dry', 'tilted', 'low battery', 'tampered', 'offline', 'stale', 'noisy') NOT NULL,
  healthy BIT(1) NOT NULL,
  register BIT(40) NOT NULL,
  built YEAR NOT NULL
);
DELIMITER //
CREATE PROCEDURE run() BEGIN
  DECLARE b INT DEFAULT 0;
  WHILE b < 800000 DO
    INSERT INTO measurements
    WITH RECURSIVE n (i) AS (SELECT b + 1 UNION ALL SELECT i + 1 FROM n WHERE i < b + 2000)
    SELECT i, CRC32(i) % 90000, CRC32(i) % 9000 / 1e2 - 40, IF(i % 9 = 0, NULL, CRC32(-i) % 1000 / 1e1), 3 + SIN(i),
      90 * SIN(i / 7e0), 180 * COS(i / 11e0), IF(i % 5 = 0, NULL, EXP(60 * SIN(i))),
      SEC_TO_TIME(CRC32(i) % 86400000 / 1000), SEC_TO_TIME(ROUND(100 * SIN(i), 6)), SEC_TO_TIME(CRC32(-i) % 3000000),
      CRC32(i) & CRC32(-i) & 1023, i % 7 > 0, CRC32(i) * (i % 256), 1990 + i % 35
    FROM n;
    UPDATE measurements SET temperature = temperature * 1.01, healthy = 0 WHERE id > b AND id <= b + 500;
    SET b = b + 2000;
  END WHILE;
END//
CALL run()//
