-- about: CHAR is padded with its own charset's space, which SELECT strips, and may have no length at all.
-- servers: 5.7 8.0 8.4 9.6 mariadb mariadb-11.8
CREATE TABLE padded (id INT PRIMARY KEY, nothing CHAR(0), no_bytes BINARY(0), no_text VARCHAR(0), full CHAR(255) CHARSET utf32,
  in_latin1 CHAR(6) CHARSET latin1, in_utf8mb4 CHAR(6) CHARSET utf8mb4, in_gbk CHAR(6) CHARSET gbk, in_sjis CHAR(6) CHARSET sjis, in_ujis CHAR(6) CHARSET ujis, in_ucs2 CHAR(6) CHARSET ucs2, in_utf16 CHAR(6) CHARSET utf16, in_utf16le CHAR(6) CHARSET utf16le, in_utf32 CHAR(6) CHARSET utf32, in_swe7 CHAR(6) CHARSET swe7);
INSERT INTO padded VALUES (0, '', '', '', '', '', '', '', '', '', '', '', '', '', '');
INSERT INTO padded VALUES (1, '', '', '', ' a  ', ' a  ', ' a  ', ' a  ', ' a  ', ' a  ', ' a  ', ' a  ', ' a  ', ' a  ', ' a  ');
INSERT INTO padded VALUES (2, '', '', '', 'a\t', 'a\t', 'a\t', 'a\t', 'a\t', 'a\t', 'a\t', 'a\t', 'a\t', 'a\t', 'a\t');
INSERT INTO padded VALUES (3, '', '', '', 'a\0', 'a\0', 'a\0', 'a\0', 'a\0', 'a\0', 'a\0', 'a\0', 'a\0', 'a\0', 'a\0');
INSERT INTO padded VALUES (4, '', '', '', 'abcdef', 'abcdef', 'abcdef', 'abcdef', 'abcdef', 'abcdef', 'abcdef', 'abcdef', 'abcdef', 'abcdef', 'abcdef');
INSERT INTO padded (id, in_ucs2, in_utf16, in_utf16le, in_utf32) VALUES (9, '†Ġ', 'Ġ†', '†Ġ†', '†Ġ');
SET SESSION sql_mode = 'PAD_CHAR_TO_FULL_LENGTH';
UPDATE padded SET id = id + 10;
DELETE FROM padded;
