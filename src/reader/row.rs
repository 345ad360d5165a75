//! A row as the caller's types.

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{DeserializeSeed, Error as _, MapAccess, SeqAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer, forward_to_deserialize_any};

use crate::change::Row;
use crate::schema::same_name;
use crate::value::{ConvertError, Value};

impl<'a> Row<'a> {
    /// Converts the value of the column with this name, in any letter case. An error names the table and the column.
    pub fn try_get<T: TryFrom<Value<'a>, Error = ConvertError>>(self, name: &str) -> Result<T, ConvertError> {
        let value = self.get(name).ok_or_else(|| ConvertError::new("there is no such column"));
        value.and_then(|&value| value.try_into()).map_err(|error| self.place(error.in_column(name)))
    }

    /// Fills a struct or a map by column name, or a tuple in column order. An error names the table and the column.
    ///
    /// Fields match columns in any letter case, and other columns are passed over. A JSON column fills a nested type.
    /// A column that the row image lacks is an error, unless its field is a [`Logged`](crate::value::Logged). A field
    /// for which the table has no column follows serde's rules: an `Option` is `None`, and a default applies.
    ///
    /// ```
    /// use rowtide::{Changes, source::Files};
    ///
    /// #[derive(serde::Deserialize)]
    /// struct Customer {
    ///     name: String,
    ///     profile: Option<Profile>,
    /// }
    ///
    /// #[derive(serde::Deserialize)]
    /// struct Profile {
    ///     tags: Vec<String>,
    /// }
    ///
    /// let mut changes = Changes::new(Files::open(["testdata/shop.binlog"])?);
    /// while let Some(change) = changes.next()? {
    ///     if let Some(row) = change.after().filter(|row| row.table.name == "customers") {
    ///         let Customer { name, profile } = row.deserialize()?;
    ///         println!("{name}: {:?}", profile.map(|profile| profile.tags));
    ///     }
    /// }
    /// # Ok::<(), rowtide::Error>(())
    /// ```
    pub fn deserialize<T: Deserialize<'a>>(self) -> Result<T, ConvertError> {
        T::deserialize(Columns { row: self, next: 0, fields: &[] }).map_err(|error| self.place(error))
    }

    fn place(self, error: ConvertError) -> ConvertError {
        error.in_table(&self.table.database, &self.table.name)
    }
}

/// A map of the columns that the row image has, as the `json` format writes it.
impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut map = out.serialize_map(Some(self.iter().count()))?;
        self.iter().try_for_each(|(column, value)| map.serialize_entry(&column.name, value))?;
        map.end()
    }
}

/// A row's columns from `next` on.
struct Columns<'a> {
    row: Row<'a>,
    next: usize,
    /// The fields of the struct that they fill, if it is one.
    fields: &'static [&'static str],
}

impl<'a> Columns<'a> {
    /// The field for the column at `index`.
    fn field(&self, index: usize) -> Option<&'static str> {
        let name = self.row.table.columns[index].name.as_str();
        // Most structs list their fields as the table does.
        let exact = self.fields.get(index).into_iter().chain(self.fields).find(|&&field| field == name);
        exact.or_else(|| self.fields.iter().find(|field| same_name(field, name))).copied()
    }

    fn take<T: DeserializeSeed<'a>>(&mut self, seed: T) -> Result<T::Value, ConvertError> {
        let (column, value) = (&self.row.table.columns[self.next], self.row.values[self.next]);
        self.next += 1;
        seed.deserialize(value).map_err(|error| error.in_column(&column.name))
    }
}

impl<'a> Deserializer<'a> for Columns<'a> {
    type Error = ConvertError;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, ConvertError> {
        visitor.visit_map(self)
    }

    fn deserialize_struct<V: Visitor<'a>>(
        mut self,
        name: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ConvertError> {
        self.fields = fields;
        // Every `Option` would be `None`, as happens when nothing gives the names of a log's columns.
        if !fields.is_empty() && (0..self.row.values.len()).all(|index| self.field(index).is_none()) {
            return Err(ConvertError::new(format_args!("no column has the name of a field of {name}")));
        }
        visitor.visit_map(self)
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, ConvertError> {
        visitor.visit_seq(self)
    }

    fn deserialize_tuple<V: Visitor<'a>>(self, len: usize, visitor: V) -> Result<V::Value, ConvertError> {
        match self.row.values.len() {
            width if width == len => visitor.visit_seq(self),
            width => Err(ConvertError::invalid_length(width, &visitor)),
        }
    }

    fn deserialize_tuple_struct<V: Visitor<'a>>(
        self,
        _: &str,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, ConvertError> {
        self.deserialize_tuple(len, visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Result<V::Value, ConvertError> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct map enum
        identifier ignored_any
    }
}

impl<'a> MapAccess<'a> for Columns<'a> {
    type Error = ConvertError;

    fn next_key_seed<K: DeserializeSeed<'a>>(&mut self, seed: K) -> Result<Option<K::Value>, ConvertError> {
        let Some(column) = self.row.table.columns.get(self.next) else { return Ok(None) };
        seed.deserialize(BorrowedStrDeserializer::new(self.field(self.next).unwrap_or(&column.name))).map(Some)
    }

    fn next_value_seed<T: DeserializeSeed<'a>>(&mut self, seed: T) -> Result<T::Value, ConvertError> {
        self.take(seed)
    }
}

impl<'a> SeqAccess<'a> for Columns<'a> {
    type Error = ConvertError;

    fn next_element_seed<T: DeserializeSeed<'a>>(&mut self, seed: T) -> Result<Option<T::Value>, ConvertError> {
        (self.next < self.row.values.len()).then(|| self.take(seed)).transpose()
    }
}
