CREATE DATABASE shop CHARACTER SET cp1251;
CREATE DATABASE `café` CHARACTER SET latin1;
CREATE TABLE `café`.menu (`entrée` ENUM('crème', 'thé') NOT NULL, n INT);
USE shop;
CREATE TABLE parent (id INT UNSIGNED PRIMARY KEY, name VARCHAR(20) DEFAULT 'a;b' COMMENT 'it''s; -- (');
CREATE TABLE `odd; name` (
  `price` DECIMAL(9, 2) NOT NULL DEFAULT 1,
  `a``b` ENUM('it''s', 'x|y', 'a\\b', '乗', ');') CHARACTER SET utf8mb4,
  parent INT UNSIGNED,
  doubled BIGINT AS (parent * 2),
  raw VARBINARY(8) DEFAULT 'A''',
  seen TIMESTAMP(3) NULL DEFAULT CURRENT_TIMESTAMP(3),
  UNIQUE (`price`),
  FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE
) CHARACTER SET latin1;
CREATE TABLE notes (id INT, body TEXT CHARACTER SET utf8mb4, data BLOB) PARTITION BY HASH (id) PARTITIONS 2;
INSERT INTO notes VALUES
  (1, '乗', x'815C27FF003B0A'),
  (2, ';\nDROP TABLE parent;\nCREATE TABLE fake (a INT);', x'5C'),
  (4, '表'');DROP TABLE notes;', x'8127');
CREATE VIEW names AS SELECT name FROM parent;
CREATE TRIGGER stamp BEFORE INSERT ON parent FOR EACH ROW BEGIN SET NEW.name = 'x;'; SET @n = 1; END;
CREATE PROCEDURE rebuild() BEGIN
DROP TABLE parent;
CREATE TABLE parent (other INT); -- isn't run
END;
CREATE EVENT nightly ON SCHEDULE EVERY 1 DAY DISABLE DO ALTER TABLE notes DROP body;
