//! XA transactions that await their outcome, as a checkpoint stores them.

use std::ops::Range;
use std::sync::Arc;

use base64_simd::STANDARD;
use bytes::Bytes;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::optional_text;
use crate::binlog::Gtid;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredTransaction {
    #[serde(with = "optional_text")]
    pub gtid: Option<Gtid>,
    pub thread_id: Option<u32>,
    pub has_statements: bool,
    pub undone: Vec<Range<u64>>,
    pub runs: Vec<StoredRun>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredRun {
    pub file: Arc<str>,
    pub offset: u64,
    pub in_payload: bool,
    pub mariadb: bool,
    pub server_version: u32,
    pub checksums: bool,
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    pub events: Bytes,
}

fn to_base64<S: Serializer>(bytes: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&STANDARD.encode_to_string(bytes))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
    STANDARD.decode_to_vec(String::deserialize(deserializer)?).map(Bytes::from).map_err(D::Error::custom)
}
