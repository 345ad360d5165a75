-- about: Savepoints also appear inside compressed transactions.
-- servers: 8.0 8.4 9.6
SET SESSION binlog_transaction_compression = ON;
CREATE TABLE ledger (id INT PRIMARY KEY, memo TEXT);
BEGIN;
INSERT INTO ledger VALUES (1, REPEAT('kept ', 100));
SAVEPOINT Mixed;
INSERT INTO ledger VALUES (2, 'kept');
SAVEPOINT mIXED;
INSERT INTO ledger VALUES (3, 'undone');
SAVEPOINT `inner ``one`;
INSERT INTO ledger VALUES (4, 'undone');
ROLLBACK TO `INNER ``ONE`;
ROLLBACK TO MIXED;
INSERT INTO ledger VALUES (5, 'undone');
ROLLBACK TO mixed;
SAVEPOINT `Étape`;
INSERT INTO ledger VALUES (6, 'undone');
ROLLBACK TO `etape`;
SET SESSION sql_mode = 'ANSI_QUOTES';
SAVEPOINT "a""b";
INSERT INTO ledger VALUES (7, 'undone');
SET SESSION sql_mode = DEFAULT;
ROLLBACK TO `a"b`;
INSERT INTO ledger VALUES (8, 'kept');
COMMIT;
