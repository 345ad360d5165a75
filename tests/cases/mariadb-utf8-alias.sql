-- about: old_mode decides whether utf8 has three bytes or four, and is not logged.
-- servers: mariadb mariadb-11.8
CREATE TABLE narrow (v VARCHAR(9), e ENUM('a', '😀')) CHARSET utf8;
SET old_mode = '';
CREATE TABLE wide (v VARCHAR(9) CHARSET utf8, e ENUM('a', '😀') CHARSET utf8, c CHAR(2) COLLATE utf8_bin, n NCHAR(2));
CREATE TABLE inherited (t TEXT(70), s SET('😀', 'b'), v VARCHAR(3) CHARSET utf8 COLLATE utf8mb4_bin) CHARSET utf8;
SET old_mode = DEFAULT;
ALTER TABLE inherited ADD w VARCHAR(4);
INSERT INTO narrow VALUES ('é', 2);
INSERT INTO wide VALUES ('😀', '😀', '😀', 'é');
INSERT INTO inherited VALUES ('😀', '😀,b', '😀', '😀');
