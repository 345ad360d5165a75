-- about: UUIDs of each version, and the rules for shortening an INET6.
-- servers: mariadb mariadb-11.8
CREATE TABLE ids (id UUID);
INSERT INTO ids VALUES
  ('01234567-89ab-0def-0123-456789abcd00'), ('01234567-89ab-0def-8123-456789abcd00'), ('01234567-89ab-0def-c123-456789abcd00'),
  ('01234567-89ab-1def-0123-456789abcd00'), ('01234567-89ab-1def-8123-456789abcd00'), ('01234567-89ab-1def-c123-456789abcd00'),
  ('01234567-89ab-2def-0123-456789abcd00'), ('01234567-89ab-2def-8123-456789abcd00'), ('01234567-89ab-2def-c123-456789abcd00'),
  ('01234567-89ab-3def-0123-456789abcd00'), ('01234567-89ab-3def-8123-456789abcd00'), ('01234567-89ab-3def-c123-456789abcd00'),
  ('01234567-89ab-4def-0123-456789abcd00'), ('01234567-89ab-4def-8123-456789abcd00'), ('01234567-89ab-4def-c123-456789abcd00'),
  ('01234567-89ab-5def-0123-456789abcd00'), ('01234567-89ab-5def-8123-456789abcd00'), ('01234567-89ab-5def-c123-456789abcd00'),
  ('01234567-89ab-6def-0123-456789abcd00'), ('01234567-89ab-6def-8123-456789abcd00'), ('01234567-89ab-6def-c123-456789abcd00'),
  ('01234567-89ab-7def-0123-456789abcd00'), ('01234567-89ab-7def-8123-456789abcd00'), ('01234567-89ab-7def-c123-456789abcd00'),
  ('01234567-89ab-8def-9123-456789abcd00'), ('01234567-89ab-fdef-9123-456789abcd00');
CREATE TABLE digits (d INT PRIMARY KEY);
INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
CREATE TABLE hosts (a INET6);
INSERT INTO hosts SELECT CONCAT_WS(':', IF(i & 1, '2001', '0'), IF(i & 2, 'db8', '0'), IF(i & 4, 'a', '0'), IF(i & 8, 'b0', '0'), IF(i & 16, 'c00', '0'), IF(i & 32, 'ffff', '0'), IF(i & 64, '102', '0'), IF(i & 128, '304', '0')) FROM (SELECT a.d * 100 + b.d * 10 + c.d AS i FROM digits a, digits b, digits c) n WHERE i < 256;
INSERT INTO hosts VALUES ('::1'), ('::0.1.0.0'), ('::fffe:1.2.3.4');
