-- about: MySQL's prepare event has only the low 32 bits of a format id, and its statements have all 64.
-- servers: 5.7 8.0 8.4 9.6
CREATE TABLE transfers (id INT PRIMARY KEY);
XA START 'a', 'b', 4294967303;
INSERT INTO transfers VALUES (1);
XA END 'a', 'b', 4294967303;
XA PREPARE 'a', 'b', 4294967303;
XA COMMIT 'a', 'b', 4294967303;
XA START 'a', 'b', 9223372036854775807;
INSERT INTO transfers VALUES (2);
XA END 'a', 'b', 9223372036854775807;
XA PREPARE 'a', 'b', 9223372036854775807;
XA COMMIT 'a', 'b', 9223372036854775807;
