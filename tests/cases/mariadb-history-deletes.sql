-- about: Deleting history logs rows that were never current, and versioning can be added and dropped.
-- servers: mariadb mariadb-11.8
CREATE TABLE prices (id INT PRIMARY KEY, cents INT, views INT WITHOUT SYSTEM VERSIONING) WITH SYSTEM VERSIONING;
INSERT INTO prices VALUES (1, 100, 0), (2, 200, 0);
UPDATE prices SET cents = cents + 1;
UPDATE prices SET views = 1;
REPLACE INTO prices VALUES (1, 150, 2);
DELETE FROM prices WHERE id = 2;
DELETE HISTORY FROM prices;
SET SESSION system_versioning_alter_history = KEEP;
ALTER TABLE prices ADD note VARCHAR(10);
UPDATE prices SET note = 'late';
ALTER TABLE prices DROP SYSTEM VERSIONING;
UPDATE prices SET cents = 1;
ALTER TABLE prices ADD SYSTEM VERSIONING;
DELETE FROM prices;
