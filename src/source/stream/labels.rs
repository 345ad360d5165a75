//! ENUM and SET members beyond three bytes of UTF-8, which `SHOW CREATE TABLE` prints as `?`. Only values show them whole.

use std::sync::Arc;

use crate::client::{Connection, Error};
use crate::schema::{Catalog, Column, DataType, Table, TableName, quote_identifier};

/// Bounds the time that each start spends on a column.
const MOST_ROWS: u32 = 1_000_000;

/// A catalog of one table, in which its members are as right as the server can tell, if any were in doubt.
pub(super) fn with_learned_labels(connection: &mut Connection, catalog: Catalog) -> Result<Catalog, Error> {
    let is_in_doubt = |table: &&Arc<Table>| table.columns.iter().any(|column| column.labels_in_doubt);
    let Some(mut table) = catalog.tables().find(is_in_doubt).map(|table| Table::clone(table)) else {
        return Ok(catalog);
    };
    let name = &table.name.clone();
    for column in table.columns.iter_mut().filter(|column| column.labels_in_doubt) {
        let learn = if connection.version().is_mariadb_since(100301) { learn_from_variables } else { learn_from_rows };
        // A column that the account may not read stays in doubt.
        if let Err(error) = learn(connection, name, column)
            && error.is_transient()
        {
            return Err(error);
        }
    }
    Ok(Catalog::load(table.create_sql(name).as_bytes()).unwrap_or(catalog))
}

/// MariaDB can give a variable the column's type, and so turn any member's number into its text.
fn learn_from_variables(connection: &mut Connection, table: &TableName, column: &mut Column) -> Result<(), Error> {
    let declare = format!("DECLARE v TYPE OF {}.{}", table.quoted(), quote_identifier(&column.name));
    for (index, label) in column.labels.iter_mut().enumerate().filter(|(_, label)| label.contains('?')) {
        let number = if column.data_type == DataType::Enum { index as u64 + 1 } else { 1 << index };
        let ask = format!("BEGIN NOT ATOMIC {declare} DEFAULT {number}; SELECT CONVERT(v USING utf8mb4); END");
        *label = connection.query_all(ask)?[0].one()?.get(0)?;
    }
    column.labels_in_doubt = false;
    Ok(())
}

/// Corrects the members of `column` that the table's first rows use. The doubt ends if they use all that have a `?`.
fn learn_from_rows(connection: &mut Connection, table: &TableName, column: &mut Column) -> Result<(), Error> {
    let mut doubtful: Vec<_> = column.labels.iter().map(|label| label.contains('?')).collect();
    let sample = format!("SELECT {} AS v FROM {} LIMIT {MOST_ROWS}", quote_identifier(&column.name), table.quoted());
    let used = format!(
        "SELECT CAST(v AS UNSIGNED) AS n, MIN(CONVERT(v USING utf8mb4)) FROM ({sample}) s WHERE v + 0 <> 0 GROUP BY n"
    );
    for row in connection.query(used)?.iter() {
        let (number, text): (u64, String) = (row.get(0)?, row.get(1)?);
        let members: Vec<(usize, &str)> = match column.data_type {
            DataType::Enum => vec![(number as usize - 1, &text)],
            // From the end, since SELECT leaves out an empty first member.
            _ => (0..64).rev().filter(|bit| number >> bit & 1 == 1).zip(text.rsplit(',')).collect(),
        };
        for (index, label) in members {
            if doubtful.get_mut(index).is_some_and(std::mem::take) {
                column.labels[index] = label.into();
            }
        }
    }
    column.labels_in_doubt = doubtful.contains(&true);
    Ok(())
}
