//! Decoding one value with no log around it.

use rowtide::binlog::{Column, ColumnHint, ColumnType, ImageEncoding, RowImages, RowPlan, RowsKind, ServerVersion};
use rowtide::value::Value;

/// Decodes a row of MySQL 8.4 that has one column, and gives `check` its last image's value, if there is one.
pub fn with_value(
    kind: ColumnType,
    hint: ColumnHint,
    encoding: ImageEncoding,
    data: &[u8],
    check: impl FnOnce(Value<'_>),
) {
    let Ok(plan) = RowPlan::new(&[Column { kind, nullable: true, hint }], ServerVersion::parse("8.4.2")) else {
        return;
    };
    let kind = if encoding == ImageEncoding::PartialJson { RowsKind::Update } else { RowsKind::Insert };
    let rows = RowImages { kind, encoding, width: 1, present: &[1, 1][..kind.images()], data };
    let (mut scratch, mut values) = (Vec::new(), Vec::new());
    if let Ok(mut rows) = plan.expand(rows, &mut scratch)
        && plan.read(&mut rows, &mut values).is_ok()
    {
        check(values[values.len() - 1]);
    }
}
