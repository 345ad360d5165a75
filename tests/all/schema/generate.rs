//! Random DDL. It need not be valid: the server refuses what is not, and logs nothing.

use fastrand::Rng;
use rowtide::schema::{TableName, quote_identifier};

use super::facts::{Facts, TableFacts};
use crate::support::Version;

pub const DATABASES: [&str; 2] = ["d1", "d2"];

/// In a template, `|` parts the choices and `<name>` stands for a choice from the rule of that name. A choice that
/// starts with `M:` is for MariaDB, one with `8:` for MySQL from 8.0, and one with `N:` for all but 5.7.
#[rustfmt::skip]
const RULES: &[(&str, &str)] = &[
    ("statement", "<create>|<create>|<alter>|<alter>|<alter>|<alter>|<alter>|<alter>|<alter>|<alter>|<other>|<other>"),
    ("create", "CREATE TABLE <any> (<new> INT PRIMARY KEY, <column>, <column>) <options>\
        |create table <any> (<column>, <column>, <column>, <column>) <options>\
        |CREATE TABLE <any> (a INT NOT NULL, b INT, c VARCHAR(20), <column>, <abc key>, <abc key>) <options>\
        |CREATE TABLE IF NOT EXISTS <any> (a INT KEY, b INT, e <labelled>, <column>) <options>\
        |CREATE TABLE <any> LIKE <table>|CREATE TABLE <any> (LIKE <table>)\
        |CREATE TABLE <any> <options> AS SELECT * FROM <table>\
        |CREATE TABLE <any> (<column>) SELECT 1 AS one, 'x' AS two\
        |M:CREATE OR REPLACE TABLE <any> (<column>, <column>) <options>\
        |M:CREATE TABLE <any> (a INT KEY, <column>) WITH SYSTEM VERSIONING\
        |M:CREATE TABLE <any> (a INT KEY, s TIMESTAMP(6) AS ROW START, row_end TIMESTAMP(6) AS ROW END INVISIBLE, \
            <column>, PERIOD FOR SYSTEM_TIME (s, row_end)) WITH SYSTEM VERSIONING\
        |M:CREATE SEQUENCE <any> START WITH 5"),
    ("abc key", "KEY (a)|KEY (a, b)|UNIQUE (b)|UNIQUE KEY (a)|INDEX (c(5) DESC)|PRIMARY KEY (b, a)|KEY <index> (b)\
        |CONSTRAINT <index> UNIQUE (c, a)|CHECK (a <> 77)|FOREIGN KEY (b) <reference>|FOREIGN KEY <index> (a) <reference>\
        |CONSTRAINT <constraint> FOREIGN KEY (b) <reference>|8:KEY ((a + 1))|8:UNIQUE ((b * 2), a)"),
    ("alter", "ALTER TABLE <table> <clause>|ALTER TABLE <table> <clause>|alter table <table> <clause>, <clause>\
        |ALTER TABLE <table> <clause>, <clause>|ALTER /* , DROP a */ TABLE <table> <clause>, <clause>, <clause> -- x\
        |ALTER TABLE <table> /*!50100 <clause> */ /*!99999 , DROP <old> */"),
    ("clause", "ADD <column> <place>|ADD COLUMN <column> <place>|ADD (<column>, <column>)|DROP <old>|DROP COLUMN <old>\
        |MODIFY <old> <definition> <place>|MODIFY COLUMN <old> <definition>|CHANGE <old> <column> <place>\
        |CHANGE COLUMN <old> <old> <definition> <place>|N:RENAME COLUMN <old> TO <new>|DROP <old>, ADD <same> INT\
        |ADD <new> <integer> AS (<old> IS NULL) <generated> <place>\
        |ALTER <old> SET DEFAULT 1|ALTER COLUMN <old> DROP DEFAULT|8:ALTER <old> SET INVISIBLE|8:ALTER <old> SET VISIBLE\
        |ADD <key>|ADD <key>|ADD <key>|ADD <foreign key>|ADD <foreign key>|DROP PRIMARY KEY|DROP INDEX <old key>\
        |DROP FOREIGN KEY <old foreign key>|N:DROP CONSTRAINT <old key>|RENAME INDEX <old key> TO <index>\
        |8:ALTER INDEX <old key> INVISIBLE|CONVERT TO <encoding>|CONVERT TO CHARACTER SET DEFAULT|<option>|<option>\
        |RENAME TO <any>|RENAME <any>|FORCE|ALGORITHM=COPY|LOCK = DEFAULT|DISABLE KEYS|ORDER BY <old>\
        |M:ADD COLUMN IF NOT EXISTS <column>|M:DROP COLUMN IF EXISTS <new>|M:MODIFY IF EXISTS <new> <definition>\
        |M:CHANGE IF EXISTS <new> <column>|M:ADD INDEX IF NOT EXISTS <index> (<old>)|M:DROP KEY IF EXISTS <index>\
        |M:ADD UNIQUE (<old>) USING HASH|M:ADD <new> TEXT UNIQUE|M:ADD SYSTEM VERSIONING|M:DROP SYSTEM VERSIONING"),
    ("other", "RENAME TABLE <table> TO <any>|RENAME TABLE <table> TO d1.swap, <parent> TO <table>, d1.swap TO <any>\
        |DROP TABLE <table>|DROP TABLE IF EXISTS <any>, <any>|TRUNCATE <table>|CREATE INDEX <index> ON <table> (<old>)\
        |CREATE UNIQUE INDEX <index> USING BTREE ON <table> (<old>, <old>)|DROP INDEX <old key> ON <table>\
        |ALTER DATABASE <database> <encoding>|ALTER SCHEMA DEFAULT <encoding>|ALTER TABLE <table> CONVERT TO <encoding>|OPTIMIZE TABLE <table>\
        |ALTER TABLE <table> PARTITION BY KEY (<old>) PARTITIONS 2|ALTER TABLE <table> REMOVE PARTITIONING\
        |CREATE OR REPLACE VIEW v AS SELECT 1 AS one|M:CREATE OR REPLACE INDEX <index> ON <table> (<old>)"),
    ("key", "INDEX (<old>)|KEY <index> (<old>, <old>)|UNIQUE (<old>)|UNIQUE KEY <index> (<old>(3))|PRIMARY KEY (<old>)\
        |CONSTRAINT <index> PRIMARY KEY (<old>, <old>)|KEY (<old>(2), <old> DESC) COMMENT 'a, b'|8:INDEX ((<old> IS NULL))"),
    ("foreign key", "FOREIGN KEY (<old>) <reference>|CONSTRAINT <constraint> FOREIGN KEY (<old>) <reference>\
        |FOREIGN KEY (<old integer>) <reference>|CONSTRAINT FOREIGN KEY <index> (<old integer>) <reference>"),
    ("reference", "REFERENCES <parent key>|REFERENCES <parent key> ON DELETE CASCADE\
        |REFERENCES <parent key> ON UPDATE SET NULL ON DELETE NO ACTION"),
    ("place", "||FIRST|AFTER <old>|AFTER <old>"),
    ("generated", "|VIRTUAL|STORED|M:PERSISTENT"),
    ("column", "<new> <definition>"),
    ("definition", "<integer> <sign> <attribute>|INT <attribute>|INT NOT NULL DEFAULT -7|<fraction> <sign> <attribute>\
        |<fraction> DEFAULT 2.0|<text> <text encoding> <attribute>|<text> <text encoding> <attribute>\
        |VARCHAR(9) <text encoding> DEFAULT 'ab'|<labelled> <text encoding> <attribute>|<plain> <attribute>\
        |<plain> <attribute>|<timestamp>|<rare>"),
    ("rare", "SERIAL|INT AUTO_INCREMENT UNIQUE|BIGINT SERIAL DEFAULT VALUE|N:INT DEFAULT (1 + 2)|BIT(9) DEFAULT b'101'\
        |INT REFERENCES <parent key>|INT CHECK (1 < 2)|BOOL DEFAULT TRUE|M:TEXT COMPRESSED|M:VARCHAR(99) COMPRESSED\
        |8:POINT SRID 0|VARCHAR(30000)|CHAR(5) DEFAULT _latin1'ab'|VARBINARY(4) DEFAULT 0x4127"),
    ("timestamp", "TIMESTAMP|TIMESTAMP NULL|TIMESTAMP(3) NOT NULL|TIMESTAMP DEFAULT '2001-02-03 04:05:06'\
        |TIMESTAMP(6) NULL DEFAULT NOW(6) ON UPDATE LOCALTIME(6)|DATETIME DEFAULT CURRENT_TIMESTAMP\
        |DATETIME(2) ON UPDATE CURRENT_TIMESTAMP(2)"),
    ("attribute", "||||NULL|NOT NULL|NOT NULL|UNIQUE|PRIMARY KEY|DEFAULT NULL|COMMENT 'it''s 乗, NOT NULL'|N:INVISIBLE"),
    ("integer", "TINYINT|INT1|SMALLINT(3)|INT2|MEDIUMINT|MIDDLEINT|INT3|INTEGER|int(11)|INT4|BIGINT|INT8"),
    ("sign", "||SIGNED|UNSIGNED|ZEROFILL"),
    ("fraction", "DECIMAL|DEC(7)|NUMERIC(12,3)|FIXED(65,30)|FLOAT|FLOAT(24)|FLOAT(25)|FLOAT(7,2)|FLOAT4|FLOAT8|REAL\
        |DOUBLE|DOUBLE PRECISION(9,3)"),
    ("text", "CHAR|CHARACTER(70)|CHAR(255)|VARCHAR(10)|varchar(300)|CHAR VARYING(64)|TINYTEXT|TEXT|TEXT(100)|TEXT(20000)\
        |MEDIUMTEXT|LONG|LONG VARCHAR|LONGTEXT"),
    ("labelled", "ENUM('a','b ','')|ENUM('it''s','é','x,y')|SET('r','w','x')|ENUM('乗','表')|ENUM('a\\\\b','c')\
        |SET('1','2','3','4','5','6','7','8','9')"),
    ("plain", "BOOLEAN|BIT|BIT(17)|YEAR|DATE|TIME|TIME(4)|DATETIME|DATETIME(6)|BINARY|BINARY(16)|VARBINARY(300)|TINYBLOB\
        |BLOB|BLOB(300)|BLOB(70000)|LONG VARBINARY|LONGBLOB|JSON|GEOMETRY|POINT|GEOMETRYCOLLECTION|NCHAR(4)|NVARCHAR(5)\
        |NATIONAL CHAR VARYING(6)|CHAR(3) BYTE|CHAR(3) ASCII|CHAR(3) UNICODE|M:UUID|M:INET4|M:INET6|8:VECTOR(3)"),
    ("text encoding", "|||<encoding>|<encoding>|BINARY"),
    ("encoding", "CHARACTER SET latin1|CHARSET utf8|CHARACTER SET utf8mb4|CHARSET gbk|CHARACTER SET 'cp1251'\
        |CHARACTER SET utf8mb4 COLLATE utf8mb4_bin|CHARSET latin1 COLLATE latin1_german1_ci|CHARACTER SET binary"),
    ("options", "||<option>|<option> <option>"),
    ("option", "ENGINE=InnoDB|ENGINE MyISAM|DEFAULT <encoding>|<encoding>|COLLATE = utf8_unicode_ci|COMMENT 'ENGINE=x'\
        |AUTO_INCREMENT = 5|ROW_FORMAT=DYNAMIC|M:CHARACTER SET DEFAULT|STATS_PERSISTENT=0"),
    ("new", "a|b|c|d|E|f|g|h|i|j|`select`|`x y`|`q``t`|`é`|`乗`|1st|comment|date|$v|`Key`"),
    ("index", "k1|k2|K3|a|b|`k 4`"),
    ("constraint", "fk1|fk2|fk3|`fk 4`|fk5|fk6"),
    ("any", "<database>.<table name>|<table name>"),
    ("table name", "t1|t2|t3|T1|`t 4`|`表`"),
    ("database", "d1|d1|d2"),
    ("client charset", "utf8mb4|utf8mb4|utf8mb4|utf8|gbk|gbk|sjis|latin1"),
    ("sql mode", "||STRICT_ALL_TABLES|STRICT_ALL_TABLES|ANSI|ANSI_QUOTES|NO_BACKSLASH_ESCAPES|REAL_AS_FLOAT|M:ORACLE"),
    ("setting", "foreign_key_checks = 1|foreign_key_checks = 1\
        |8:sql_generate_invisible_primary_key = 1\
        |8:sql_generate_invisible_primary_key = 0|M:system_versioning_alter_history = KEEP"),
];

pub struct Generator<'a> {
    rng: &'a mut Rng,
    version: Version,
    facts: &'a Facts,
    /// The table that the statement is about.
    pub subject: Option<(&'a TableName, &'a TableFacts)>,
    last_column: String,
}

impl<'a> Generator<'a> {
    pub fn new(rng: &'a mut Rng, version: Version, facts: &'a Facts) -> Self {
        Self { subject: rng.choice(facts), rng, version, facts, last_column: String::new() }
    }

    /// Replaces each `<name>` in a template.
    pub fn expand(&mut self, template: &str) -> String {
        let (mut out, mut rest) = (String::new(), template);
        while let Some((before, after)) = rest.split_once('<') {
            out += before;
            rest = match after.split_once('>').filter(|_| after.starts_with(char::is_alphabetic)) {
                Some((name, after)) => {
                    out += &self.rule(name);
                    after
                }
                None => {
                    out.push('<');
                    after
                }
            };
        }
        out + rest
    }

    fn pick<'n>(&mut self, names: impl Iterator<Item = &'n String>) -> String {
        self.rng.choice(names.collect::<Vec<_>>()).map_or("missing".into(), |name| quote_identifier(name))
    }

    fn rule(&mut self, name: &str) -> String {
        let table = self.subject.map(|(_, table)| table).into_iter();
        let integers = |table: &'a TableFacts| table.columns.iter().filter(|c| c.sql_type == "int").map(|c| &c.name);
        match name {
            "table" => self.subject.map_or("missing".into(), |(name, _)| name.quoted()),
            "parent" => self.rng.choice(self.facts.keys()).map_or("missing".into(), TableName::quoted),
            "parent key" => match self.rng.choice(self.facts) {
                Some((name, parent)) => format!("{} ({})", name.quoted(), self.pick(integers(parent).take(1))),
                None => "missing (a)".into(),
            },
            "old" => {
                self.last_column = self.pick(table.flat_map(|table| &table.columns).map(|column| &column.name));
                if self.rng.u8(..8) == 0 { self.last_column.to_ascii_uppercase() } else { self.last_column.clone() }
            }
            "same" => self.last_column.clone(),
            "old integer" => self.pick(table.flat_map(integers)),
            "old key" => self.pick(table.flat_map(|table| table.keys.keys())),
            "old foreign key" => self.pick(table.flat_map(|table| table.foreign_keys.keys())),
            _ => {
                let (_, choices) = RULES.iter().find(|(rule, _)| *rule == name).expect(name);
                let (mariadb, old) = (self.version.is_mariadb(), self.version == Version::MySql57);
                let allowed = choices.split('|').filter_map(|choice| match choice.split_at_checked(2) {
                    Some(("M:", rest)) => mariadb.then_some(rest),
                    Some(("8:", rest)) => (!mariadb && !old).then_some(rest),
                    Some(("N:", rest)) => (!old).then_some(rest),
                    _ => Some(choice),
                });
                let choice = self.rng.choice(allowed.collect::<Vec<_>>()).unwrap();
                self.expand(choice)
            }
        }
    }
}
