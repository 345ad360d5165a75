-- about: A copy of an information_schema table is logged as a definition that leaves out its charset.
-- servers: 5.7 8.0 8.4 9.6 mariadb mariadb-11.8
CREATE TABLE engines LIKE information_schema.engines;
INSERT IGNORE INTO engines (engine, support, comment) VALUES ('a', 'b', 'é');
CREATE TABLE plugins LIKE information_schema.plugins;
INSERT IGNORE INTO plugins (plugin_name, plugin_description) VALUES ('a', 'é');
