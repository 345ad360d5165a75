-- about: A double in JSON is printed in fixed or exponent form by rules of the server's own.
-- servers: 5.7 8.0 8.4 9.6
CREATE TABLE digits (d INT PRIMARY KEY);
INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
CREATE TABLE docs (id INT PRIMARY KEY, doc JSON, d DOUBLE, f FLOAT);
INSERT INTO docs SELECT i, JSON_ARRAY(POW(10, i - 320), -1.5 * POW(10, i - 320), PI() * POW(10, i - 320)), PI() * POW(10, i - 320), SIN(i) * POW(10, i % 76 - 38) FROM (SELECT a.d * 100 + b.d * 10 + c.d AS i FROM digits a, digits b, digits c) n WHERE i < 628;
INSERT INTO docs VALUES (1000, '[0.0, -0.0, 5e-324, 1.7976931348623157e308, 123456789012345.6, 1234567890123456.7, 18446744073709551616]', -0e0, -0e0);
