//! What `information_schema` and a catalog each say about tables, in one form.

use std::collections::{BTreeMap, BTreeSet};

use rowtide::schema::{Catalog, DefaultValue, Generated, KeyKind, KeyPart, ReferenceAction, Table, TableName};
use rowtide::source::server::Connection;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableFacts {
    pub columns: Vec<ColumnFacts>,
    pub charset: String,
    /// Each key's kind and parts, by name.
    pub keys: BTreeMap<String, String>,
    pub foreign_keys: BTreeMap<String, String>,
    pub traits: BTreeSet<&'static str>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ColumnFacts {
    pub name: String,
    pub sql_type: String,
    pub nullable: bool,
    pub charset: String,
    /// Empty where the catalog leaves it to the server's default.
    pub collation: String,
    pub default: String,
    pub traits: BTreeSet<&'static str>,
}

pub type Facts = BTreeMap<TableName, TableFacts>;

fn traits<const N: usize>(all: [(&'static str, bool); N]) -> BTreeSet<&'static str> {
    all.into_iter().filter_map(|(name, holds)| holds.then_some(name)).collect()
}

/// A type without the display widths, which some servers make up and others drop.
fn plain_type(sql: &str) -> String {
    let sql = sql.replace("geomcollection", "geometrycollection");
    let sql = sql.split(" /*").next().unwrap();
    match sql.split_once('(').zip(sql.split_once(')')) {
        Some(((name, _), (_, rest))) if name.ends_with("int") || name == "year" => format!("{name}{rest}"),
        _ => sql.to_owned(),
    }
}

/// Numbers and plain words compare by value. Servers respell all else, so only its presence counts.
fn plain_default(text: &str, sql_type: &str) -> String {
    let text = text.trim_matches('\'');
    let is = |names: &[&str]| names.iter().any(|name| sql_type.split('(').next().unwrap().contains(name));
    match text.parse::<f64>() {
        _ if text.is_empty() || text == "NULL" || text.starts_with("0000-00-00") => String::new(),
        _ if text.to_lowercase().starts_with("current_timestamp") => "now".into(),
        Ok(number) if is(&["int", "decimal", "float", "double"]) => number.to_string(),
        _ if is(&["char", "enum"]) && text.chars().all(char::is_alphabetic) => text.into(),
        _ => "some".into(),
    }
}

fn modern(name: &str) -> String {
    if name == "utf8" { "utf8mb3".into() } else { name.replace("utf8_", "utf8mb3_") }
}

fn select<const N: usize>(connection: &mut Connection, sql: &str) -> Vec<[String; N]> {
    let rows = connection.query(sql).unwrap_or_else(|error| panic!("{error}: {sql}"));
    let text = |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned();
    rows.iter().map(|row| std::array::from_fn(|index| text(row.bytes(index).unwrap()))).collect()
}

pub fn of_server(connection: &mut Connection, databases: &[&str]) -> Facts {
    let mut facts = Facts::new();
    for database in databases {
        let from = |view: &str| format!("FROM information_schema.{view} WHERE TABLE_SCHEMA = '{database}'");
        let mut tables = BTreeMap::new();
        let sql = format!("SELECT TABLE_NAME, TABLE_TYPE, TABLE_COLLATION, CREATE_OPTIONS {}", from("TABLES"));
        for [name, kind, collation, options] in select(connection, &sql).into_iter().filter(|row| row[1] != "VIEW") {
            let traits = traits([
                ("versioned", kind == "SYSTEM VERSIONED"),
                ("sequence", kind == "SEQUENCE"),
                ("partitioned", options.contains("partitioned")),
            ]);
            let charset = modern(collation.split('_').next().unwrap());
            tables.insert(name, TableFacts { charset, traits, ..Default::default() });
        }
        let sql = format!(
            "SELECT TABLE_NAME, COLUMN_NAME, COLUMN_TYPE, IS_NULLABLE, CHARACTER_SET_NAME, COLLATION_NAME, \
             COLUMN_DEFAULT, UPPER(EXTRA) {} ORDER BY ORDINAL_POSITION",
            from("COLUMNS")
        );
        for [table, name, sql_type, nullable, charset, collation, default, extra] in select(connection, &sql) {
            let Some(table) = tables.get_mut(&table) else { continue };
            let marks = ["AUTO_INCREMENT", "ON UPDATE", "VIRTUAL", "STORED", "INVISIBLE"];
            table.columns.push(ColumnFacts {
                name,
                default: plain_default(&default, &sql_type),
                sql_type: plain_type(&sql_type),
                nullable: nullable == "YES",
                charset: modern(&charset).replace("binary", ""),
                collation: modern(&collation),
                traits: traits(marks.map(|mark| (mark, extra.contains(mark)))),
            });
        }
        let sql = format!(
            "SELECT TABLE_NAME, INDEX_NAME, NON_UNIQUE, INDEX_TYPE, COLUMN_NAME, SUB_PART {} ORDER BY SEQ_IN_INDEX",
            from("STATISTICS")
        );
        for [table, name, non_unique, kind, column, prefix] in select(connection, &sql) {
            let table = tables.get_mut(&table).unwrap();
            let kind = if non_unique == "0" { "UNIQUE" } else { &kind.replace("HASH", "BTREE") };
            let is_spatial =
                |c: &ColumnFacts| c.name == column && ["point", "geom"].iter().any(|t| c.sql_type.starts_with(t));
            let is_spatial = table.columns.iter().any(is_spatial);
            // A server cuts a key that is too long for it. That is not tracked, so long prefixes go unchecked.
            let is_cut = is_spatial || prefix.len() > 2;
            let parts = table.keys.entry(name).or_insert_with(|| kind.to_owned());
            if column != "row_end" {
                *parts += &format!(" {column}({})", if is_cut { "" } else { &prefix });
            }
        }
        let sql = format!(
            "SELECT TABLE_NAME, CONSTRAINT_NAME, UNIQUE_CONSTRAINT_SCHEMA, REFERENCED_TABLE_NAME, DELETE_RULE, \
             UPDATE_RULE FROM information_schema.REFERENTIAL_CONSTRAINTS WHERE CONSTRAINT_SCHEMA = '{database}'"
        );
        for [table, name, database, parent, on_delete, on_update] in select(connection, &sql) {
            let text = format!("{database}.{parent} {on_delete} {on_update}").replace("NO ACTION", "RESTRICT");
            tables.get_mut(&table).unwrap().foreign_keys.insert(name, text);
        }
        let sql = format!(
            "SELECT TABLE_NAME, CONSTRAINT_NAME, COLUMN_NAME, REFERENCED_COLUMN_NAME {} \
             AND REFERENCED_COLUMN_NAME IS NOT NULL ORDER BY ORDINAL_POSITION",
            from("KEY_COLUMN_USAGE")
        );
        for [table, name, column, parent] in select(connection, &sql) {
            *tables.get_mut(&table).unwrap().foreign_keys.get_mut(&name).unwrap() +=
                &format!(" {column}>{parent}").to_lowercase();
        }
        facts.extend(tables.into_iter().map(|(name, table)| (TableName::new(*database, name), table)));
    }
    facts
}

fn of_table(table: &Table) -> TableFacts {
    let columns = table.columns.iter().map(|column| {
        let sql_type = column.type_sql();
        let default = match &column.default {
            None => String::new(),
            Some(DefaultValue::Text(text) | DefaultValue::Number(text)) => plain_default(text, &sql_type),
            Some(DefaultValue::Now) => "now".into(),
            Some(_) => "some".into(),
        };
        ColumnFacts {
            name: column.name.clone(),
            sql_type: plain_type(&sql_type),
            nullable: column.nullable,
            charset: column.encoding.charset.map_or("", |charset| charset.name()).replace("binary", ""),
            collation: column.encoding.collation.clone().unwrap_or_default(),
            default,
            traits: traits([
                ("AUTO_INCREMENT", column.auto_increment),
                ("ON UPDATE", column.on_update_now),
                ("VIRTUAL", matches!(column.generated, Some(Generated::Virtual(_)))),
                ("STORED", !matches!(column.generated, None | Some(Generated::Virtual(_)))),
                ("INVISIBLE", column.invisible),
            ]),
        }
    });
    let keys = table.keys.iter().map(|key| {
        let kind = match key.kind {
            KeyKind::Primary | KeyKind::Unique => "UNIQUE",
            KeyKind::Fulltext => "FULLTEXT",
            KeyKind::Spatial => "SPATIAL",
            _ => "BTREE",
        };
        let part = |part: &KeyPart| {
            let prefix = part.prefix().filter(|length| *length < 100).map(|length| length.to_string());
            format!(" {}({})", part.column().unwrap_or_default(), prefix.unwrap_or_default())
        };
        let parts = key.parts.iter().filter(|part| part.column() != Some("row_end"));
        (key.name.clone(), kind.to_owned() + &parts.map(part).collect::<String>())
    });
    let foreign_keys = table.foreign_keys.iter().map(|key| {
        let [on_delete, on_update] = [key.on_delete, key.on_update].map(|action| match action {
            ReferenceAction::Cascade => "CASCADE",
            ReferenceAction::SetNull => "SET NULL",
            _ => "RESTRICT",
        });
        let pairs = key.columns.iter().zip(&key.parent_columns).map(|(own, parent)| format!(" {own}>{parent}"));
        let pairs = pairs.collect::<String>().to_lowercase();
        (key.name.clone(), format!("{} {on_delete} {on_update}{pairs}", key.parent))
    });
    TableFacts {
        columns: columns.collect(),
        charset: table.encoding.charset.map_or("", |charset| charset.name()).into(),
        keys: keys.collect(),
        foreign_keys: foreign_keys.collect(),
        traits: traits([
            ("versioned", table.system_versioned),
            ("sequence", table.is_sequence),
            ("partitioned", table.partitioned),
        ]),
    }
}

fn same<T: PartialEq + std::fmt::Debug>(name: impl std::fmt::Display, ours: &T, server: &T) -> Result<(), String> {
    if ours == server { Ok(()) } else { Err(format!("{name}\n  catalog: {ours:?}\n  server:  {server:?}")) }
}

/// The first difference between a catalog and the server, if there is one.
pub fn compare(catalog: &Catalog, server: &Facts) -> Result<(), String> {
    let tables: BTreeMap<_, _> = catalog.tables().map(|table| (&table.name, table)).collect();
    same("tables", &tables.keys().copied().collect::<Vec<_>>(), &server.keys().collect())?;
    for (table, (name, server)) in tables.values().zip(server) {
        let mut ours = of_table(table);
        let names = |table: &TableFacts| table.columns.iter().map(|column| column.name.clone()).collect::<Vec<_>>();
        same(name, &names(&ours), &names(server))?;
        for ((ours, server), column) in ours.columns.iter_mut().zip(&server.columns).zip(&table.columns) {
            if ours.collation.is_empty() {
                ours.collation.clone_from(&server.collation);
            }
            // MariaDB lists a default that was set on a generated column, though it never uses it.
            if column.generated.is_some() {
                ours.default.clone_from(&server.default);
            }
            // Servers print a binary column's labels each in their own way.
            if column.labels_in_doubt || (ours.charset.is_empty() && !column.labels.is_empty()) {
                ours.sql_type.replace_range(3.., server.sql_type.get(3..).unwrap());
            }
            same(name, &*ours, server)?;
        }
        same(name, &ours.keys, &server.keys)?;
        same(name, &ours.foreign_keys, &server.foreign_keys)?;
        same(name, &ours.traits, &server.traits)?;
        if !table.is_sequence {
            same(name, &ours.charset, &server.charset)?;
        }
    }
    Ok(())
}
