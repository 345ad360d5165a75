-- about: VECTOR columns.
-- servers: 9.6
CREATE TABLE embeddings (id INT PRIMARY KEY, small VECTOR(3), title VARCHAR(20) CHARACTER SET latin1, large VECTOR, hits INT UNSIGNED);
INSERT INTO embeddings VALUES (1, STRING_TO_VECTOR('[0.5, -2.25, 1024]'), 'café', STRING_TO_VECTOR(CONCAT('[', REPEAT('0.125,', 15), '7]')), 4000000000);
INSERT INTO embeddings VALUES (2, STRING_TO_VECTOR('[0, 0]'), 'zéro', NULL, 1);
UPDATE embeddings SET small = STRING_TO_VECTOR('[0.1, 0.2, 0]'), large = STRING_TO_VECTOR('[3]') WHERE id = 1;
DELETE FROM embeddings WHERE id = 2;
