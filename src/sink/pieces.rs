//! A checkpoint's JSON in named pieces, so that storing the next one costs only what changed.

use std::collections::BTreeMap;
use std::ops::Bound;

use serde_json::{Map, Value};

use crate::change::{Checkpoint, CheckpointError};
use crate::schema::differences;
use crate::value::push_string;

/// What the names start with: a section of the catalog's SQL, an unfinished table, or any other field.
const CATALOG: &str = "catalog ";
const SNAPSHOT: &str = "snapshot ";
const FIELD: &str = "field ";

/// No piece is empty.
#[derive(Debug, Default)]
pub(super) struct Pieces {
    texts: BTreeMap<String, String>,
    /// What `texts` were printed from, unless they were read back.
    printed: Option<Checkpoint>,
}

impl Pieces {
    /// Takes in `checkpoint`, and gives the name and the old text of each piece that is new, changed or gone.
    pub fn update(&mut self, checkpoint: &Checkpoint) -> Vec<(String, String)> {
        // Fields are all printed each time, and so is everything at first. What is not printed again has gone.
        let reprinted = if self.printed.is_some() { FIELD } else { "" };
        let mut new: BTreeMap<_, _> =
            self.starting(reprinted).map(|(name, _)| (format!("{reprinted}{name}"), String::new())).collect();
        let old = self.printed.replace(checkpoint.clone()).unwrap_or_default();
        checkpoint.catalog.print_changes(&old.catalog, |name, sql| _ = new.insert(format!("{CATALOG}{name}"), sql));

        let mut rest = Checkpoint { catalog: Default::default(), snapshot: Default::default(), ..checkpoint.clone() };
        let mut changed_tables = Vec::new();
        for (table, _, progress) in differences(&old.snapshot, &checkpoint.snapshot) {
            let name = format!("{SNAPSHOT}{}\0{}", table.database, table.table);
            if let Some(progress) = progress {
                rest.snapshot.insert_mut(table.clone(), progress.clone());
                changed_tables.push(name);
            } else {
                new.insert(name, String::new());
            }
        }
        let fields: Map<_, _> = serde_json::from_str(&rest.to_json()).expect("a checkpoint is a JSON object");
        for (field, value) in fields {
            match (&*field, value) {
                ("catalog", _) => {}
                ("snapshot", Value::Array(tables)) => {
                    new.extend(changed_tables.drain(..).zip(tables.iter().map(Value::to_string)));
                }
                (_, Value::Object(members)) if !members.is_empty() => {
                    new.extend(members.iter().map(|(key, value)| (format!("{FIELD}{field} {key}"), value.to_string())));
                }
                (_, value) => _ = new.insert(format!("{FIELD}{field}"), value.to_string()),
            }
        }
        new.into_iter().filter_map(|(name, text)| self.replace(name, text)).collect()
    }

    fn replace(&mut self, name: String, text: String) -> Option<(String, String)> {
        if self.text(&name) == text {
            return None;
        }
        let old = if text.is_empty() { self.texts.remove(&name) } else { self.texts.insert(name.clone(), text) };
        Some((name, old.unwrap_or_default()))
    }

    /// Empty if there is no such piece.
    pub fn text(&self, name: &str) -> &str {
        self.texts.get(name).map_or("", String::as_str)
    }

    /// The pieces whose names start with `prefix`, in order, each with the rest of its name.
    pub fn starting(&self, prefix: &str) -> impl Iterator<Item = (&str, &str)> {
        let from = self.texts.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from.map_while(move |(name, text)| Some((name.strip_prefix(prefix)?, &**text)))
    }

    /// What [`Checkpoint::to_json`] would give, but with the catalog and the snapshot last.
    pub fn to_json(&self) -> Result<Vec<u8>, CheckpointError> {
        let mut fields = Map::new();
        for (name, text) in self.starting(FIELD) {
            let value = serde_json::from_str(text)?;
            match name.split_once(' ') {
                None => _ = fields.insert(name.into(), value),
                Some((field, key)) => {
                    let members = fields.entry(field).or_insert_with(|| Map::new().into());
                    members.as_object_mut().map(|members| members.insert(key.into(), value));
                }
            }
        }
        let texts = |prefix| self.starting(prefix).map(|(_, text)| text).collect::<Vec<_>>();
        let mut json = serde_json::to_vec(&fields)?;
        json.pop();
        json.extend_from_slice(br#","catalog":"#);
        push_string(&mut json, &texts(CATALOG).concat());
        json.extend_from_slice(format!(r#","snapshot":[{}]}}"#, texts(SNAPSHOT).join(",")).as_bytes());
        Ok(json)
    }
}

/// For pieces that were stored.
impl From<BTreeMap<String, String>> for Pieces {
    fn from(texts: BTreeMap<String, String>) -> Self {
        Self { texts, printed: None }
    }
}
