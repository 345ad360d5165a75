-- A Flink CDC job's script, as its author left it. Don't tidy it.
SET 'execution.checkpointing.interval' = '3s';

/* CREATE TABLE old (id INT) WITH ('connector' = 'mysql-cdc', 'hostname' = 'gone.example'); */
CREATE TABLE orders (
  id DECIMAL(20, 0),
  `with (` STRING COMMENT 'the customer''s -- note; (free text)',
  updated TIMESTAMP(3) WITH LOCAL TIME ZONE,
  PRIMARY KEY (id) NOT ENFORCED
) WITH (
  'connector' = 'mysql-cdc',
  'hostname' = '127.0.0.1', -- it's local
  'port' = '3306',
  'username' = 'cdc',
  'password' = 'it''s -- s3cret/@#',
  'database-name' = 'SHOP',
  'table-name' = 'order.',
  'server-id' = '5400-5404',
  'server-time-zone' = 'Asia/Shanghai',
  'connect.timeout' = '1 min',
  'scan.incremental.snapshot.chunk.size' = '2',
  'debezium.binary.handling.mode' = 'hex'
);

create temporary table kinds (id int) with ('connector'='mysql-cdc', 'hostname'='127.0.0.1', 'port'='3306',
  'username'='cdc', 'password'='it''s -- s3cret/@#', 'database-name'='(shop|store)', 'table-name'='kinds',
  'server-id'='5405-5409', 'connect.timeout'='60000', 'scan.incremental.snapshot.chunk.size'='2',
  'debezium.binary.handling.mode'='HEX');

CREATE TABLE report (id DECIMAL(20, 0)) WITH ('connector' = 'jdbc', 'table-name' = 'report', 'password' = 'other');
INSERT INTO report WITH recent AS (SELECT id FROM orders) SELECT id FROM recent;
