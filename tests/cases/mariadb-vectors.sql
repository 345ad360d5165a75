-- about: MariaDB logs a VECTOR as a VARBINARY, and its key may be named with no KEY or INDEX.
-- servers: mariadb-11.8
CREATE TABLE embeddings (id INT PRIMARY KEY, v VECTOR(2) NOT NULL, title VARCHAR(9) CHARSET latin1, VECTOR near (v) M=4);
INSERT INTO embeddings VALUES (1, VEC_FromText('[0.5, -2.25]'), 'café');
ALTER TABLE embeddings DROP KEY near, ADD VECTOR `far` (v) DISTANCE=cosine;
UPDATE embeddings SET v = VEC_FromText('[0.1, 3]');
DELETE FROM embeddings;
