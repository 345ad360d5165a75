-- about: The same with names and labels in the table maps, and no DDL in the log.
-- servers: 8.4 mariadb
-- options: --binlog-row-metadata=FULL
SET time_zone = '+00:00', sql_mode = '';
CREATE TABLE numbers (id INT PRIMARY KEY, i8 TINYINT, u8 TINYINT UNSIGNED, i16 SMALLINT, u16 SMALLINT UNSIGNED, i24 MEDIUMINT, u24 MEDIUMINT UNSIGNED, u32 INT UNSIGNED, i64 BIGINT, u64 BIGINT UNSIGNED, price DECIMAL(10, 2), huge DECIMAL(65, 30), f FLOAT, d DOUBLE, flag BIT(1), bits BIT(64));
CREATE TABLE times (id INT PRIMARY KEY, y YEAR, d DATE, t TIME, t3 TIME(3), t6 TIME(6), dt DATETIME, dt6 DATETIME(6), ts TIMESTAMP NULL, ts2 TIMESTAMP(2) NULL);
CREATE TABLE strings (id INT PRIMARY KEY, c CHAR(100), v VARCHAR(300), latin VARCHAR(10) CHARSET latin1, gbk TINYTEXT CHARSET gbk, body LONGTEXT, b BINARY(4), vb VARBINARY(10), data MEDIUMBLOB, e ENUM('small', 'größer'), s SET('a', 'b', 'c'), j JSON, g GEOMETRY) CHARSET utf8mb4;
FLUSH BINARY LOGS;
INSERT INTO numbers VALUES (1, -128, 255, -32768, 65535, -8388608, 16777215, 4294967295, -9223372036854775808, 18446744073709551615, -0.5, 12345678901234567890123456789012345.123456789012345678901234567890, 0.3, 1e300, 1, 0xFFFFFFFFFFFFFFFF), (2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 99999999.99, -1, -3.4e38, 0.1, 0, 258);
INSERT INTO times VALUES (1, 2155, '9999-12-31', '-838:59:59', '-00:00:00.001', '12:34:56.789012', '1000-01-01', '2024-02-29 23:59:59.999999', '2038-01-19 03:14:07', '1970-01-01 00:00:01.05'), (2, 0, 0, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO strings VALUES (1, 'padded  ', 'a "crab" 🦀\n', 'café €', '河流', REPEAT('long ', 60), 0xFF, 0x00FF00, 0xFFFE, 'größer', 'a,c', '{"a": [1, 2.5, null, true], "é": {"n": 18446744073709551615}}', ST_GeomFromText('POINT(12.25 48.5)', 3857)), (2, '', '', '', '', '', '', '', '', 'nonsense', '', '[]', NULL);
BEGIN;
INSERT INTO numbers (id) VALUES (3);
INSERT INTO times (id) VALUES (3);
INSERT INTO strings (id) VALUES (3);
COMMIT;
UPDATE numbers SET id = id + 10;
UPDATE times SET id = id + 10;
UPDATE strings SET id = id + 10;
DELETE FROM strings WHERE id = 11;
