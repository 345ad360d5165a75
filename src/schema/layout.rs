//! Matches a definition to the columns of a table map.

use std::collections::HashSet;

use super::logical::logged_type;
use super::name::same_name;
use super::resolve::{MAX_VARCHAR_BYTES, in_utf8mb3};
use super::{Column, DataType, Generated, Key, KeyKind, KeyPart, Table, TableName};
use crate::binlog::{self, ColumnHint, ColumnType, ServerVersion, Spelling};
use crate::value::Charset;

const BIGINT: ColumnType = ColumnType::Integer { bytes: 8 };
pub(super) const GENERATED_KEY: &str = "my_row_id";
const ALIYUN_ROW_ID: &str = "__#alibaba_rds_row_id#__";

/// MyISAM's longest key, the shortest of any engine. MariaDB hashes a unique key that its engine cannot hold.
const SHORTEST_KEY_LIMIT: u64 = 1000;

/// How a table's logged columns relate to its definition. Both lists have one entry per logged column.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    /// What the table map says of each column, completed from the definition.
    pub hints: Vec<ColumnHint>,
    /// The index in [`Table::columns`] behind each; `None` for a column that the definition does not list.
    pub columns: Vec<Option<usize>>,
    /// In a system-versioned table, the logged column that says when a row stopped being current.
    pub row_end: Option<usize>,
}

/// A definition that is not the one with which rows were logged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{difference}")]
pub struct Mismatch {
    /// The table, as the definition names it.
    pub table: TableName,
    /// The first difference, in words.
    pub difference: String,
}

impl Table {
    /// Checks this definition against a table map's columns, and supplies what the map leaves out.
    pub fn layout(&self, logged: &[binlog::Column], server: ServerVersion) -> Result<Layout, Mismatch> {
        let in_place = server.is_mysql_since(80013) && !server.is_mysql_since(80018);
        if in_place && let Some(layout) = self.interleaved_layout(logged, server) {
            return Ok(layout);
        }
        let layout = match self.layout_from(0, logged, server) {
            Err(difference) if self.may_hide_generated_key(logged, server) => {
                self.layout_from(1, logged, server).or(Err(difference))
            }
            layout => layout,
        };
        layout.map_err(|difference| Mismatch { table: self.name.clone(), difference })
    }

    /// MySQL 8.0.13 to 8.0.17 leave a functional index's hidden column where it was added, so it can stand anywhere.
    ///
    /// Each defined column lies between its earliest and its latest possible place, and is named only if those agree.
    fn interleaved_layout(&self, logged: &[binlog::Column], server: ServerVersion) -> Option<Layout> {
        if logged.len() != self.columns.len() + self.expression_count() {
            return None;
        }
        let fits = |column: &Column, at: usize| column.difference(&logged[at], server).is_none();
        let (mut forward, mut backward) = (0..logged.len(), (0..logged.len()).rev());
        let earliest = self.columns.iter().map(|column| forward.find(|at| fits(column, *at)));
        let earliest: Vec<_> = earliest.collect::<Option<_>>()?;
        let latest = self.columns.iter().rev().map(|column| backward.find(|at| fits(column, *at)));
        let latest: Vec<_> = latest.collect::<Option<_>>()?;

        let hidden = |column: &binlog::Column| ColumnHint { internal: true, ..column.hint.clone() };
        let hints = logged.iter().map(hidden).collect();
        let mut layout = Layout { hints, columns: vec![None; logged.len()], row_end: None };
        for (index, (first, last)) in earliest.into_iter().zip(latest.into_iter().rev()).enumerate() {
            let column = &self.columns[index];
            (first..=last).filter(|at| fits(column, *at)).for_each(|at| layout.hints[at].internal = false);
            if first == last {
                column.complete(&mut layout.hints[first], logged[first].kind, None);
                layout.columns[first] = Some(index);
            }
        }
        Some(layout)
    }

    fn expression_count(&self) -> usize {
        self.keys.iter().flat_map(|key| &key.parts).filter(|part| matches!(part, KeyPart::Expression(_))).count()
    }

    /// With `show_gipk_in_create_table_and_information_schema` off, definitions lack the key that MySQL generates.
    fn may_hide_generated_key(&self, logged: &[binlog::Column], server: ServerVersion) -> bool {
        let fits = |first: &binlog::Column| is_row_id(first, GENERATED_KEY) && first.hint.unsigned != Some(false);
        server.is_mysql_since(80030) && self.primary_key().is_none() && logged.first().is_some_and(fits)
    }

    /// The layout in which the definition's columns follow `start` generated keys.
    fn layout_from(&self, start: usize, logged: &[binlog::Column], server: ServerVersion) -> Result<Layout, String> {
        let mut layout =
            Layout { hints: logged.iter().map(|column| column.hint.clone()).collect(), ..Layout::default() };
        layout.columns.resize(logged.len(), None);
        for hint in &mut layout.hints[..start] {
            (hint.name, hint.unsigned) = (Some(GENERATED_KEY.to_owned()), Some(true));
        }
        let end = start + self.columns.len();
        // One setting decides what `utf8` means, so a column whose map does not show that goes by the others.
        let shown = self.columns.iter().zip(logged.iter().skip(start)).filter_map(|(own, seen)| own.shown_utf8(seen));
        let shown: HashSet<_> = shown.collect();
        let shared_utf8 = shown.iter().copied().next().filter(|_| shown.len() == 1);
        let counts = || format!("the log has {} columns and the definition {}", logged.len(), self.columns.len());
        for ((index, column), (position, seen)) in
            self.columns.iter().enumerate().zip(logged.iter().enumerate().skip(start))
        {
            // From MariaDB 11.5 a sequence's types vary, and its row is of no use to anyone.
            if let Some(difference) = column.difference(seen, server).filter(|_| !self.is_sequence) {
                let counts = if logged.len() == end { String::new() } else { counts() + "; " };
                return Err(format!("{counts}column {} ({:?}) {difference}", position + 1, column.name));
            }
            column.complete(&mut layout.hints[position], seen.kind, column.shown_utf8(seen).or(shared_utf8));
            layout.columns[position] = Some(index);
            if column.generated == Some(Generated::RowEnd) {
                layout.row_end = Some(position);
            }
        }
        let mut extra = logged.get(end..).ok_or_else(counts)?;
        if self.system_versioned && layout.row_end.is_none() {
            let is_period = |column: &binlog::Column| column.kind == ColumnType::Timestamp { fraction_digits: 6 };
            extra = match extra {
                [start, end, rest @ ..] if is_period(start) && is_period(end) => rest,
                _ => return Err("the definition is system-versioned, but the log has no period columns".to_owned()),
            };
            layout.row_end = Some(end + 1);
        }
        let internal = self.are_internal(extra, server).ok_or_else(counts)?;
        layout.hints[end..].iter_mut().for_each(|hint| hint.internal = internal);
        Ok(layout)
    }

    /// Whether the columns after the defined ones are surely the server's own; `None` if they cannot be.
    fn are_internal(&self, extra: &[binlog::Column], server: ServerVersion) -> Option<bool> {
        let named =
            |column: &binlog::Column, prefix| column.hint.name.as_ref().is_none_or(|name| name.starts_with(prefix));
        if extra.is_empty() {
            return Some(true);
        }
        if server.is_mariadb() {
            let hashes = self.keys.iter().filter(|key| self.may_be_hashed(key)).count();
            return (extra.len() <= hashes && extra.iter().all(|c| c.kind == BIGINT && named(c, "DB_ROW_HASH_")))
                .then_some(true);
        }
        let is_functional = |column: &binlog::Column| {
            // The earliest releases name these columns by an MD5 alone.
            named(column, "!hidden!") || column.hint.name.as_ref().is_some_and(|name| name.len() == 32)
        };
        if extra.len() == self.expression_count() && extra.iter().all(is_functional) {
            return Some(true);
        }
        // Without its name, Aliyun's row id could as well be a column of the user's, so its values are kept.
        match extra {
            [last] if is_row_id(last, ALIYUN_ROW_ID) && self.identifying_key().is_none() => {
                Some(last.hint.name.is_some())
            }
            _ => None,
        }
    }

    fn may_be_hashed(&self, key: &Key) -> bool {
        let bytes = |part: &KeyPart| {
            let column = self.column(part.column()?)?;
            let unbounded = column.data_type.is_blob_or_text()
                || matches!(column.data_type, DataType::Geometry { .. } | DataType::Json);
            let length = part.prefix().or(column.data_type.length()).unwrap_or(if unbounded { u32::MAX } else { 32 });
            Some(u64::from(length) * column.encoding.charset.map_or(4, |charset| u64::from(charset.max_char_len())))
        };
        key.kind == KeyKind::Unique
            && (key.hash || key.parts.iter().filter_map(bytes).sum::<u64>() > SHORTEST_KEY_LIMIT)
    }
}

fn is_row_id(column: &binlog::Column, name: &str) -> bool {
    column.kind == BIGINT && !column.nullable && column.hint.name.as_ref().is_none_or(|logged| logged == name)
}

impl Column {
    /// What `utf8` meant, if that is in doubt for this column and the logged one shows it.
    fn shown_utf8(&self, logged: &binlog::Column) -> Option<Charset> {
        let fits = |charset: &Charset| self.is_stored_as(logged.kind, Some(*charset), ServerVersion::default());
        if !self.encoding.may_be_utf8mb4 {
            return None;
        }
        logged.hint.charset.filter(|charset| charset.is_utf8()).or_else(|| {
            let mut fitting = [Charset::UTF8MB3, Charset::UTF8MB4].into_iter().filter(fits);
            fitting.next().filter(|_| fitting.next().is_none())
        })
    }

    /// How the logged column contradicts this one, if it does.
    fn difference(&self, logged: &binlog::Column, server: ServerVersion) -> Option<String> {
        let differ =
            |defined: &str, logged: &str| Some(format!("is {defined} in the definition but {logged} in the log"));
        let hint = &logged.hint;
        if let Some(name) = hint.name.as_ref().filter(|name| !same_name(name, &self.name)) {
            return Some(format!("is named {name:?} in the log"));
        }
        let charset = self.shown_utf8(logged).or(self.encoding.charset);
        if let (Some(defined), Some(logged)) = (charset, hint.charset)
            && defined != logged
        {
            return differ(defined.name(), logged.name());
        }
        if !self.is_stored_as(logged.kind, charset.or(hint.charset), server) {
            let charset =
                self.encoding.charset.filter(|_| self.data_type.is_text()).map(|c| format!(" in {}", c.name()));
            return differ(&(self.type_sql() + &charset.unwrap_or_default()), &describe(logged.kind));
        }
        if self.data_type.is_number() && hint.unsigned == Some(!self.unsigned) {
            return if self.unsigned { differ("unsigned", "signed") } else { differ("signed", "unsigned") };
        }
        // Older servers do not log the setting that decides whether a TIMESTAMP is nullable.
        let settled = server.is_mysql_since(50711) || server.is_mariadb_since(101001);
        if self.nullable != logged.nullable && (settled || !matches!(self.data_type, DataType::Timestamp { .. })) {
            return if self.nullable { differ("nullable", "NOT NULL") } else { differ("NOT NULL", "nullable") };
        }
        let labels = hint.labels.as_ref().filter(|_| matches!(self.data_type, DataType::Enum | DataType::Set))?;
        if labels.len() != self.labels.len() {
            return Some(format!("has {} labels in the definition but {} in the log", self.labels.len(), labels.len()));
        }
        // A label can have lost characters on its way into the definition or, for want of a charset, into the column.
        let lossy = |label: &str| label.contains(['?', char::REPLACEMENT_CHARACTER]);
        let (defined, logged) = self.labels.iter().zip(labels).find(|(a, b)| a != b && !lossy(a) && !lossy(b))?;
        Some(format!("has the label {defined:?} in the definition where the log has {logged:?}"))
    }

    fn is_stored_as(&self, kind: ColumnType, charset: Option<Charset>, server: ServerVersion) -> bool {
        use {ColumnType as Logged, DataType as Defined};
        let widths = charset.map_or(1..=4, |charset| charset.max_char_len()..=charset.max_char_len());
        let byte_lengths = |length: u32| widths.clone().map(move |width| u64::from(length) * u64::from(width));
        let spans = |length, max_bytes: u16| byte_lengths(length).any(|bytes| bytes == u64::from(max_bytes));
        match (self.data_type, kind) {
            (Defined::Time { fraction_digits }, Logged::OldTime)
            | (Defined::DateTime { fraction_digits }, Logged::OldDateTime)
            | (Defined::Timestamp { fraction_digits }, Logged::OldTimestamp) => {
                fraction_digits == 0 || server.is_mariadb()
            }
            (Defined::Char { length } | Defined::Binary { length }, Logged::Char { max_bytes }) => {
                spans(length, max_bytes)
            }
            (
                Defined::VarChar { length } | Defined::VarBinary { length },
                Logged::VarChar { max_bytes, compressed },
            ) => compressed == self.compressed && spans(length, max_bytes.saturating_sub(compressed.into())),
            (Defined::VarChar { length } | Defined::VarBinary { length }, Logged::Blob { .. }) => {
                byte_lengths(length).any(|bytes| bytes > MAX_VARCHAR_BYTES - 3)
            }
            (Defined::Text { size } | Defined::Blob { size }, Logged::Blob { length_bytes, compressed }) => {
                // The size of `TEXT(n)` was worked out for three bytes a character.
                let may_grow = self.encoding.may_be_utf8mb4 && charset == Some(Charset::UTF8MB4);
                let fits = |size: u8| size == length_bytes || (may_grow && size + 1 == length_bytes);
                compressed == self.compressed && size.is_none_or(|size| fits(size as u8))
            }
            (Defined::Json, Logged::Blob { length_bytes: 4, .. }) => server.is_mariadb(),
            (Defined::Vector { dimensions }, Logged::VarChar { max_bytes, .. }) => {
                u64::from(dimensions) * 4 == u64::from(max_bytes)
            }
            (Defined::Json, Logged::Json { .. })
            | (Defined::Geometry { .. }, Logged::Geometry { .. })
            | (Defined::Vector { .. }, Logged::Vector { .. }) => true,
            (defined, _) => defined.length().is_none() && kind == logged_type(self),
        }
    }

    /// Fills in what the table map left unsaid. `utf8` is what that name meant, as far as the map shows.
    fn complete(&self, hint: &mut ColumnHint, kind: ColumnType, utf8: Option<Charset>) {
        let utf8 = utf8.filter(|_| self.encoding.may_be_utf8mb4);
        hint.name.get_or_insert_with(|| self.name.clone());
        hint.unsigned = hint.unsigned.or(self.data_type.is_number().then_some(self.unsigned));
        hint.charset = hint.charset.or(utf8).or(self.encoding.charset);
        let spelling = match self.data_type {
            DataType::Uuid => Spelling::Uuid,
            DataType::Inet4 => Spelling::Inet4,
            DataType::Inet6 => Spelling::Inet6,
            DataType::Vector { .. } if matches!(kind, ColumnType::VarChar { .. }) => Spelling::Vector,
            DataType::Json if matches!(kind, ColumnType::Blob { .. }) => {
                hint.charset.get_or_insert(Charset::UTF8MB4);
                return;
            }
            DataType::Enum | DataType::Set if !self.labels_in_doubt && hint.labels.is_none() => {
                let may_be_narrow = self.encoding.may_be_utf8mb4 && utf8 != Some(Charset::UTF8MB4);
                let stored = |label: &String| if may_be_narrow { in_utf8mb3(label) } else { label.clone() };
                let labels = hint.labels.insert(self.labels.iter().map(stored).collect());
                hint.labels_in_doubt = utf8.is_none() && *labels != self.labels;
                return;
            }
            DataType::Time { fraction_digits }
            | DataType::DateTime { fraction_digits }
            | DataType::Timestamp { fraction_digits } => {
                hint.fraction_digits = Some(fraction_digits);
                return;
            }
            _ => return,
        };
        (hint.spelling, hint.charset) = (Some(spelling), Some(Charset::BINARY));
    }
}

/// A logged type, for a person.
fn describe(kind: ColumnType) -> String {
    let compression = |compressed| if compressed { "compressed " } else { "" };
    match kind {
        ColumnType::Integer { bytes } => DataType::Integer { bytes, width: None }.to_string(),
        ColumnType::Decimal { precision, scale } => DataType::Decimal { precision, scale }.to_string(),
        ColumnType::Bit { bits } => DataType::Bit { bits }.to_string(),
        ColumnType::Time { fraction_digits } => DataType::Time { fraction_digits }.to_string(),
        ColumnType::DateTime { fraction_digits } => DataType::DateTime { fraction_digits }.to_string(),
        ColumnType::Timestamp { fraction_digits } => DataType::Timestamp { fraction_digits }.to_string(),
        ColumnType::Char { max_bytes } => format!("a char or binary of {max_bytes} bytes"),
        ColumnType::VarChar { max_bytes, compressed } => {
            format!("a {}varchar or varbinary of {max_bytes} bytes", compression(compressed))
        }
        ColumnType::Blob { length_bytes, compressed } => {
            let size = match length_bytes {
                1 => "tiny",
                3 => "medium",
                4 => "long",
                _ => "",
            };
            format!("a {}{size}text or {size}blob", compression(compressed))
        }
        ColumnType::Enum { bytes } => format!("a {bytes}-byte enum"),
        ColumnType::Set { bytes } => format!("a {bytes}-byte set"),
        ColumnType::Float => "float".to_owned(),
        ColumnType::Double => "double".to_owned(),
        ColumnType::Year => "year".to_owned(),
        ColumnType::Date => "date".to_owned(),
        ColumnType::OldTime => "an old-format time".to_owned(),
        ColumnType::OldDateTime => "an old-format datetime".to_owned(),
        ColumnType::OldTimestamp => "an old-format timestamp".to_owned(),
        ColumnType::Json { .. } => "json".to_owned(),
        ColumnType::Geometry { .. } => "a geometry".to_owned(),
        ColumnType::Vector { .. } => "vector".to_owned(),
        ColumnType::TypedArray => "a multi-valued index's array".to_owned(),
        ColumnType::Null => "always NULL".to_owned(),
    }
}
