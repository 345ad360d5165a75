-- about: UUID, INET4, INET6 and COMPRESSED columns.
-- servers: mariadb
CREATE TABLE hosts (id UUID PRIMARY KEY, v4 INET4, v6 INET6, raw BINARY(16));
INSERT INTO hosts VALUES
  ('5f0c1a2b-3d4e-11ef-9a6b-0242ac110002', '192.0.2.33', '2001:db8::8a2e:370:7334', 0x5F0C1A2B),
  ('c81d4e2e-bcf2-4b1a-8c3d-7e5a00000000', '198.51.100.0', '2001:db8::', NULL),
  ('00000000-0000-0000-0000-000000000000', '0.0.0.0', '::', '');
UPDATE hosts SET v6 = '::ffff:203.0.113.9', v4 = NULL WHERE v4 = '192.0.2.33';
ALTER TABLE hosts ADD owner UUID AFTER id;
UPDATE hosts SET owner = '0190b7c4-6e00-7abc-b123-456789abcdef';
DELETE FROM hosts WHERE v4 IS NOT NULL;
CREATE TABLE pages (id INT PRIMARY KEY, title VARCHAR(1000) COMPRESSED, body TEXT COMPRESSED, raw BLOB COMPRESSED, tail INT) CHARACTER SET utf8mb4;
INSERT INTO pages VALUES (1, '', '', '', 1), (2, 'short', 'née', 0x00FF, 2), (3, NULL, NULL, NULL, 3);
INSERT INTO pages VALUES (4, REPEAT('naïve ', 150), REPEAT('row after row ', 50), REPEAT(0x00FE, 100), 4);
UPDATE pages SET body = REPEAT('ö', 500), title = 'small now' WHERE id IN (2, 4);
DELETE FROM pages WHERE id IN (1, 4);
