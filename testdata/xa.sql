-- about: XA transactions that commit, roll back and commit in one phase.
-- servers: 8.4 mariadb
CREATE TABLE transfers (id INT PRIMARY KEY, amount INT);
XA START 'kept';
INSERT INTO transfers VALUES (1, 100), (2, 200);
XA END 'kept';
XA PREPARE 'kept';
XA COMMIT 'kept';
XA START 'undone', 'branch', 7;
INSERT INTO transfers VALUES (3, 300);
DELETE FROM transfers WHERE id = 1;
XA END 'undone', 'branch', 7;
XA PREPARE 'undone', 'branch', 7;
XA ROLLBACK 'undone', 'branch', 7;
XA START 'quick';
UPDATE transfers SET amount = 101 WHERE id = 1;
XA END 'quick';
XA COMMIT 'quick' ONE PHASE;
DELETE FROM transfers WHERE id = 2;
