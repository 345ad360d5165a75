//! The key that a table is chunked by: reading it from rows, writing it into SQL, and ordering it as the server does.

use std::cmp::Ordering;
use std::io::Write;

use crate::binlog::{RowError, RowImages, RowPlan, ServerVersion};
use crate::change::{KeyBound, Table};
use crate::client::{Connection, Error};
use crate::schema::quote::push_hex;
use crate::schema::{self, DataType, KeyPart, quote_identifier};
use crate::value::Value;

/// The most values that the server compares in one query.
const COMPARISONS: usize = 1000;
/// About the longest such query: well within the smallest `max_allowed_packet` in real use.
pub(super) const QUERY_LEN: usize = 512 << 10;
/// The most members of an ENUM that each chunk's condition may have to list.
const MOST_LISTED_MEMBERS: usize = 255;
/// Beside the `_bin` ones, those under which every server finds a range for a value longer than its key's prefix.
const PLAIN_COLLATIONS: [&str; 3] = ["binary", "latin1_swedish_ci", "ascii_general_ci"];

/// Each part's value: digits for a number, the stored bytes for a string, and text for the rest. Rows from the log and
/// from SELECT give the same bytes.
pub(super) type Key = Vec<Vec<u8>>;

/// The index that a table is read by.
#[derive(Clone, Debug)]
pub(super) struct Index {
    pub name: String,
    pub parts: Vec<Part>,
    /// Whether it has a period, for which `parts` has every column that may be the period's start or end.
    has_period: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Part {
    /// Its place among the definition's columns.
    pub at: usize,
    pub column: schema::Column,
    pub descending: bool,
    /// Whether the index holds only the beginning of the column.
    pub is_prefix: bool,
}

impl Index {
    /// The primary key or a unique NOT NULL one, if its values can be read from rows.
    pub fn of(table: &schema::Table) -> Option<Self> {
        use DataType::*;
        let key = table.identifying_key()?;
        let part = |at: usize| Part { at, column: table.columns[at].clone(), descending: false, is_prefix: false };
        let (mut parts, mut has_period) = (Vec::new(), false);
        for key_part in &key.parts {
            match *key_part {
                KeyPart::Column { ref name, prefix, descending } => {
                    parts.push(Part { descending, is_prefix: prefix.is_some(), ..part(table.column_index(name)?) })
                }
                KeyPart::Period(_) => has_period = true,
                KeyPart::Expression(_) => return None,
            }
        }
        for (at, column) in table.columns.iter().enumerate().filter(|_| has_period) {
            let is_time = matches!(column.data_type, Date | DateTime { .. } | Timestamp { .. }) && !column.nullable;
            if is_time && column.generated.is_none() && parts.iter().all(|part| part.at != at) {
                parts.push(part(at));
            }
        }
        let is_readable = |part: &Part| !matches!(part.column.data_type, Geometry { .. } | Vector { .. } | Json);
        parts.iter().all(is_readable).then(|| Self { name: key.name.clone(), parts, has_period })
    }

    /// Whether a B-tree on it has the order in which whole values compare, and the server can find ranges in that.
    pub fn has_ranges(&self, collations: &[Option<String>], server: ServerVersion) -> bool {
        let has_order = |(at, part): (usize, &Part)| {
            let collation = collations[at].as_deref().unwrap_or("binary");
            let is_unpadded = collation.contains("nopad") || collation.contains("0900");
            let is_plain = collation.ends_with("_bin") || PLAIN_COLLATIONS.contains(&collation);
            match part.column.data_type {
                // Their indexes serve only equality, so a range is a list of members.
                DataType::Set => false,
                DataType::Enum => part.column.labels.len() <= MOST_LISTED_MEMBERS,
                // These indexes pad a value with spaces, though comparisons do not.
                DataType::Char { .. } if is_unpadded && (server.is_mariadb() || part.is_prefix) => false,
                // Prefixes sort as their values do only if no part follows, and each character has one weight. With a
                // prefix of 4 and a Unicode collation, `k > 'ßßßa'` misses `ssssssb`.
                _ => !part.is_prefix || (at + 1 == self.parts.len() && is_plain),
            }
        };
        !self.has_period && self.parts.iter().enumerate().all(has_order)
    }

    /// Whether a part is an ENUM. MySQL 8.4 then scans or sorts the whole index if it is forced or ordered by.
    pub fn has_enum(&self) -> bool {
        self.parts.iter().any(|part| part.column.data_type == DataType::Enum)
    }

    /// Whether `other` has the same values in the same order, so that a place in one is a place in the other.
    pub fn orders_like(&self, other: &Self) -> bool {
        fn order(Part { column, descending, .. }: &Part) -> impl PartialEq {
            (&column.name, column.data_type, column.unsigned, &column.encoding, &column.labels, descending)
        }
        self.parts.iter().map(order).eq(other.parts.iter().map(order))
    }

    /// A condition for the rows after `key` or, with `up_to`, for all the others. It is spelled out part by part,
    /// because servers do not use an index for `(a, b) > (1, 2)`.
    pub fn condition(&self, key: &Key, up_to: bool) -> String {
        let equal: Vec<_> = self.parts.iter().zip(key).map(|(part, value)| part.condition("=", value)).collect();
        let differing = self.parts.iter().zip(key).enumerate().map(|(index, (part, value))| {
            let operator = if part.descending == up_to { ">" } else { "<" };
            [&equal[..index], &[part.condition(operator, value)]].concat().join(" AND ")
        });
        format!("(({}))", differing.chain(up_to.then(|| equal.join(" AND "))).collect::<Vec<_>>().join(") OR ("))
    }

    /// A condition for the row with `key`.
    pub fn equals(&self, key: &Key) -> String {
        self.parts.iter().zip(key).map(|(part, value)| part.condition("=", value)).collect::<Vec<_>>().join(" AND ")
    }

    /// Whether each of `keys` comes at or before `bound`.
    pub fn are_within(&self, connection: &mut Connection, keys: &[&Key], bound: &KeyBound) -> Result<Vec<bool>, Error> {
        let mut orders = vec![Ordering::Equal; keys.len()];
        for (index, ((part, limit), collation)) in self.parts.iter().zip(&bound.key).zip(&bound.collations).enumerate()
        {
            let mut undecided = Vec::new();
            let directed = |order: Ordering| if part.descending { order.reverse() } else { order };
            for (order, key) in orders.iter_mut().zip(keys).filter(|(order, _)| order.is_eq()) {
                match part.compare(&key[index], limit) {
                    Some(found) => *order = directed(found),
                    None => undecided.push((order, &key[index])),
                }
            }
            let collate =
                collation.as_ref().map(|name| format!(" COLLATE {}", quote_identifier(name))).unwrap_or_default();
            let limit = part.literal(limit) + &collate;
            let longest = undecided.iter().map(|(_, value)| value.len()).max().unwrap_or(0);
            for batch in undecided.chunks_mut((QUERY_LEN / (4 * longest + 2 * limit.len())).clamp(1, COMPARISONS)) {
                let compare =
                    |(_, value): &(_, &Vec<u8>)| format!("({0} > {limit}) - ({0} < {limit})", part.literal(value));
                let answers =
                    connection.query(format!("SELECT {}", batch.iter().map(compare).collect::<Vec<_>>().join(", ")))?;
                for (column, (order, _)) in batch.iter_mut().enumerate() {
                    **order = directed(answers.one()?.get::<i8>(column)?.cmp(&0));
                }
            }
        }
        Ok(orders.into_iter().map(Ordering::is_le).collect())
    }
}

fn number(digits: &[u8]) -> i128 {
    str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok()).unwrap_or(0)
}

impl Part {
    fn is_number(&self) -> bool {
        use DataType::*;
        matches!(self.column.data_type, Integer { .. } | Bit { .. } | Year | Enum | Set)
    }

    /// Whether its order depends on a collation.
    pub fn is_collated(&self) -> bool {
        self.column.data_type.is_text() && !self.is_number()
    }

    /// The order of two values, or `None` if only the server can tell.
    fn compare(&self, a: &[u8], b: &[u8]) -> Option<Ordering> {
        use DataType::*;
        match self.column.data_type {
            _ if a == b => Some(Ordering::Equal),
            _ if self.is_number() => Some(number(a).cmp(&number(b))),
            Binary { .. } | VarBinary { .. } | Blob { .. } | Date | DateTime { .. } | Timestamp { .. } => {
                Some(a.cmp(b))
            }
            _ => None,
        }
    }

    /// SQL for `value`. All but numbers go as hexadecimal, so no value can be taken for anything else.
    fn literal(&self, value: &[u8]) -> String {
        let mut hex = Vec::new();
        push_hex(&mut hex, value);
        let hex = String::from_utf8_lossy(&hex);
        match self.column.data_type {
            // A SET compares as a signed number.
            DataType::Set => (number(value) as i64).to_string(),
            _ if self.is_number() => number(value).to_string(),
            DataType::Decimal { precision, scale } => {
                format!("CAST(_latin1 {hex} AS DECIMAL({precision}, {scale}))")
            }
            DataType::Float { .. } | DataType::Double { .. } => format!("(_latin1 {hex} + 0e0)"),
            DataType::Time { .. } => format!("CAST(_latin1 {hex} AS TIME(6))"),
            DataType::Uuid => format!("CAST(_latin1 {hex} AS UUID)"),
            DataType::Inet4 => format!("CAST(_latin1 {hex} AS INET4)"),
            DataType::Inet6 => format!("CAST(_latin1 {hex} AS INET6)"),
            kind if kind.is_binary() => format!("_binary {hex}"),
            _ => format!("_{} {hex}", self.column.encoding.charset.map_or("latin1", |charset| charset.name())),
        }
    }

    fn condition(&self, operator: &str, value: &[u8]) -> String {
        let name = quote_identifier(&self.column.name);
        if self.column.data_type != DataType::Enum || operator == "=" {
            return format!("{name} {operator} {}", self.literal(value));
        }
        // An index on an ENUM serves only equality.
        let wanted = if operator == ">" { Ordering::Greater } else { Ordering::Less };
        let members = (0..=self.column.labels.len() as i128).filter(|member| member.cmp(&number(value)) == wanted);
        let members: Vec<_> = members.map(|member| member.to_string()).collect();
        if members.is_empty() { "FALSE".into() } else { format!("{name} IN ({})", members.join(", ")) }
    }
}

/// Reads keys from the rows of one [`Table`], whether or not the filter shows their columns.
pub(super) struct KeyReader {
    plan: RowPlan,
    /// For each part, its place among the values that `plan` gives.
    places: Vec<usize>,
}

impl KeyReader {
    pub fn new(table: &Table, index: &Index) -> Result<Self, RowError> {
        let defined: Vec<_> = index.parts.iter().map(|part| part.at).collect();
        let places = defined.iter().map(|at| defined.iter().filter(|other| *other < at).count()).collect();
        Ok(Self { plan: table.plan_for(&defined)?, places })
    }

    /// Takes one image from the front of `rows`, puts its key in `key`, and returns whether it has every part. One that
    /// it lacks is left as it is.
    pub fn read<'a>(
        &'a self,
        rows: &mut RowImages<'a>,
        values: &mut Vec<Value<'a>>,
        key: &mut Key,
    ) -> Result<bool, RowError> {
        self.plan.read(rows, values)?;
        key.resize(self.places.len(), Vec::new());
        for (part, value) in key.iter_mut().zip(self.places.iter().map(|&place| &values[place])) {
            if !matches!(value, Value::Absent) {
                part.clear();
                write_part(value, part);
            }
        }
        Ok(!values.iter().any(|value| matches!(value, Value::Absent)))
    }
}

fn write_part(value: &Value<'_>, out: &mut Vec<u8>) {
    use crate::value::digits::{push_signed, push_unsigned};
    match *value {
        Value::Int(number) => push_signed(out, number),
        Value::UInt(number) => push_unsigned(out, number),
        Value::Enum(member) => push_unsigned(out, member.number.into()),
        Value::Set(members) => push_unsigned(out, members.bits()),
        Value::Float(number) => _ = write!(out, "{:e}", f64::from(number)),
        Value::Double(number) => _ = write!(out, "{number:e}"),
        Value::Decimal(number) => number.write_to(out),
        Value::Date(date) => date.write_to(out),
        Value::Time(time) => time.write_to(out),
        Value::DateTime(time) => time.write_to(out),
        Value::Timestamp(time) => time.to_utc().write_to(out),
        Value::Text(text) => out.extend_from_slice(text.bytes),
        Value::RawString(bytes) => out.extend_from_slice(bytes),
        Value::Binary(bytes) => out.extend_from_slice(&bytes.to_bytes()),
        Value::Uuid(uuid) => uuid.write_to(out),
        Value::Inet4(address) => _ = write!(out, "{address}"),
        Value::Inet6(address) => address.write_to(out),
        _ => {}
    }
}
