-- about: Prepared XA transactions overlap each other, ordinary commits and a change of file, and their ids are bytes.
-- servers: 5.7 8.0 8.4 9.6 mariadb mariadb-11.8
CREATE TABLE moves (id INT PRIMARY KEY, amount INT);
XA START 0x00FF27, 'a', 1;
INSERT INTO moves VALUES (1, 10);
XA END 0x00FF27, 'a', 1;
XA PREPARE 0x00FF27, 'a', 1;
/* second */ INSERT INTO moves VALUES (2, 20);
/* second */ FLUSH BINARY LOGS;
/* second */ XA START 0x00FF27, 'b', 1;
/* second */ INSERT INTO moves VALUES (3, 30);
/* second */ XA END 0x00FF27, 'b', 1;
/* second */ XA PREPARE 0x00FF27, 'b', 1;
XA ROLLBACK 0x00FF27, 'a', 1;
XA START 0x00FF27, 'a', 1;
INSERT INTO moves VALUES (4, 40);
XA END 0x00FF27, 'a', 1;
XA PREPARE 0x00FF27, 'a', 1;
XA COMMIT 0x00FF27, 'a', 1;
/* second */ XA COMMIT 0x00FF27, 'b', 1;
