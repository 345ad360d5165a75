-- about: A period makes its columns NOT NULL, whatever their definitions say, and FOR PORTION OF splits rows.
-- servers: mariadb mariadb-11.8
CREATE TABLE stays (room INT, since DATE, until DATE, PERIOD FOR stay (since, until), PRIMARY KEY (room, stay WITHOUT OVERLAPS));
INSERT INTO stays VALUES (1, '2020-01-01', '2020-02-01'), (1, '2020-02-01', '2020-03-01');
DELETE FROM stays FOR PORTION OF stay FROM '2020-01-10' TO '2020-01-20';
CREATE TABLE leases (id INT, a DATETIME, b DATETIME);
ALTER TABLE leases ADD PERIOD IF NOT EXISTS FOR term (A, B);
INSERT INTO leases VALUES (1, '2020-01-01', '2021-01-01');
ALTER TABLE leases MODIFY a DATETIME NULL, MODIFY b DATETIME FIRST;
CREATE TABLE copies LIKE leases;
ALTER TABLE copies MODIFY a DATETIME;
INSERT INTO copies SELECT * FROM leases;
UPDATE leases FOR PORTION OF term FROM '2020-06-01' TO '2020-07-01' SET id = 2;
ALTER TABLE leases DROP PERIOD FOR term, MODIFY a DATETIME;
INSERT INTO leases VALUES ('2022-01-01', 3, NULL);
