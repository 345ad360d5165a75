-- about: Tagged and untagged GTIDs.
-- servers: 9.6
-- options: --gtid-mode=ON --enforce-gtid-consistency=ON
CREATE TABLE jobs (id INT PRIMARY KEY, state VARCHAR(10));
SET SESSION gtid_next = 'AUTOMATIC:backfill';
INSERT INTO jobs VALUES (1, 'new'), (2, 'new');
ALTER TABLE jobs ADD tries INT UNSIGNED AFTER id;
SET SESSION gtid_next = 'AUTOMATIC';
UPDATE jobs SET tries = 3000000000 WHERE id = 1;
SET SESSION gtid_next = 'AUTOMATIC:_a_tag_of_the_longest_legal_size';
BEGIN;
UPDATE jobs SET state = 'done' WHERE id = 1;
DELETE FROM jobs WHERE id = 2;
COMMIT;
SET SESSION gtid_next = 'AUTOMATIC';
