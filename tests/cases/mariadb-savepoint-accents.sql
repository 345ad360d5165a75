-- about: Newer MariaDB tells savepoints apart by their accents, though not by their case.
-- servers: mariadb-11.8
CREATE TABLE ledger (id INT PRIMARY KEY) ENGINE = InnoDB;
CREATE TABLE journal (id INT PRIMARY KEY) ENGINE = MyISAM;
BEGIN;
INSERT INTO ledger VALUES (1);
SAVEPOINT `étape`;
INSERT INTO ledger VALUES (2);
SAVEPOINT etape;
INSERT INTO ledger VALUES (3);
INSERT INTO journal VALUES (1);
ROLLBACK TO `ÉTAPE`;
COMMIT;
