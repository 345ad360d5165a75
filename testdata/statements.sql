-- about: Changes logged as statements: INTVAR, RAND, USER_VAR and LOAD DATA events.
-- servers: 5.7 mariadb
-- options: --binlog-format=STATEMENT --secure-file-priv=
-- kind: statements
CREATE TABLE draws (id INT AUTO_INCREMENT PRIMARY KEY, word VARCHAR(20), luck DOUBLE);
SET @word = 'heron', @count = 3, @share = 0.25, @ratio = 1e-3, @nothing = NULL;
INSERT INTO draws (word, luck) VALUES (@word, RAND()), (@nothing, @count + @share + @ratio);
INSERT INTO draws (luck) VALUES (LAST_INSERT_ID());
SELECT 'egret' INTO OUTFILE 'words.txt';
LOAD DATA INFILE 'words.txt' INTO TABLE draws (word);
