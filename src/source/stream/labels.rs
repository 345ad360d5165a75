//! ENUM and SET members beyond three bytes of UTF-8, which `SHOW CREATE TABLE` prints as `?`. Only rows show them whole.

use crate::schema::{Catalog, Column, DataType, Table, TableName, quote_identifier};
use crate::source::server::{Connection, Error};

/// Bounds the time that each start spends on a column.
const MOST_ROWS: u32 = 1_000_000;

/// A catalog in which the table's members are as right as its rows can make them, if any were in doubt.
pub(super) fn with_learned_labels(connection: &mut Connection, name: &TableName, catalog: &Catalog) -> Option<Catalog> {
    let table = catalog.table(&name.database, &name.table)?;
    let mut table = table.columns.iter().any(|column| column.labels_in_doubt).then(|| Table::clone(table))?;
    for column in table.columns.iter_mut().filter(|column| column.labels_in_doubt) {
        // Rows that cannot be read leave the doubt as it is.
        _ = learn_labels(connection, name, column);
    }
    Catalog::load(table.create_sql(name).as_bytes()).ok()
}

/// Corrects the members of `column` that the table's first rows use. The doubt ends if they use all that have a `?`.
fn learn_labels(connection: &mut Connection, table: &TableName, column: &mut Column) -> Result<(), Error> {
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
