//! Every code of every charset, and every collation, compared with real servers.

use std::ops::RangeInclusive;

use mysql::Conn;
use mysql::prelude::Queryable;
use proptest::prelude::*;
use rowtide::value::Charset;

use crate::support::{Server, Version};

const ANY: RangeInclusive<u8> = 0..=0xFF;
const HIGH: RangeInclusive<u8> = 0x80..=0xFF;

/// Sets of byte sequences that between them hold all of a charset's codes.
fn shapes(charset: Charset) -> Vec<Vec<RangeInclusive<u8>>> {
    const MORE: RangeInclusive<u8> = 0x80..=0xBF;
    let mut utf8 = vec![vec![ANY], vec![HIGH, MORE], vec![0xE0..=0xEF, MORE, MORE]];
    match charset.name() {
        "binary" => vec![],
        "utf8mb3" => utf8,
        "utf8mb4" => {
            utf8.push(vec![0xF0..=0xF4, MORE, MORE, MORE]);
            utf8
        }
        "ucs2" => vec![vec![ANY, ANY]],
        "utf16" => vec![vec![ANY, ANY], vec![0xD8..=0xDB, ANY, 0xDC..=0xDF, ANY]],
        "utf16le" => vec![vec![ANY, ANY], vec![ANY, 0xD8..=0xDB, ANY, 0xDC..=0xDF]],
        "utf32" => vec![vec![0..=0, 0..=0x10, ANY, ANY]],
        "ujis" | "eucjpms" => vec![vec![0..=0x7F], vec![HIGH, ANY], vec![0x8F..=0x8F, HIGH, HIGH]],
        "gb18030" => vec![vec![ANY], vec![HIGH, ANY], vec![0x81..=0xFE, 0x30..=0x39, 0x81..=0xFE, 0x30..=0x39]],
        _ if charset.max_char_len() == 1 => vec![vec![ANY]],
        _ => vec![vec![ANY], vec![HIGH, ANY]],
    }
}

fn sequences(shape: &[RangeInclusive<u8>]) -> Vec<u8> {
    let count: usize = shape.iter().map(|range| range.len()).product();
    let mut bytes = vec![0; count * shape.len()];
    for (mut rank, sequence) in bytes.chunks_mut(shape.len()).enumerate() {
        for (byte, range) in sequence.iter_mut().zip(shape).rev() {
            *byte = range.start() + (rank % range.len()) as u8;
            rank /= range.len();
        }
    }
    bytes
}

/// A text that holds each sequence of the shape that a column accepts as one character.
fn storable(connection: &mut Conn, charset: Charset, shape: &[RangeInclusive<u8>]) -> Vec<u8> {
    let name = sql_name(charset);
    // The largest shapes have no holes, but for UTF-8's, and asking about each code would take too long.
    if shape.len() == 4 && charset != Charset::UTF8MB4 && charset.name() != "utf32" {
        return sequences(shape);
    }
    if shape.len() == 4 {
        let points = (0..=0x10_FFFF).filter_map(char::from_u32);
        return match charset {
            Charset::UTF8MB4 => points.collect::<String>().into_bytes(),
            _ => points.flat_map(|point| u32::from(point).to_be_bytes()).collect(),
        };
    }
    let table = |(index, range): (usize, &RangeInclusive<u8>)| {
        format!("(SELECT n FROM bytes WHERE n BETWEEN {} AND {}) b{index}", range.start(), range.end())
    };
    let tables = shape.iter().enumerate().map(table).collect::<Vec<_>>().join(", ");
    let code = format!("CHAR({})", (0..shape.len()).map(|index| format!("b{index}.n")).collect::<Vec<_>>().join(", "));
    let text = format!("CONVERT({code} USING {name})");
    let sql = format!("SELECT {code} FROM {tables} WHERE HEX({text}) = HEX({code}) AND CHAR_LENGTH({text}) = 1");
    let mut codes: Vec<Vec<u8>> = connection.query(sql).unwrap();
    if charset.name() == "ucs2" {
        // Side by side, surrogates would pair up.
        codes.iter_mut().for_each(|code| code.extend(b"\0-"));
    }
    codes.concat()
}

/// MySQL 5.7 does not know the name utf8mb3 everywhere.
fn sql_name(charset: Charset) -> &'static str {
    if charset == Charset::UTF8MB3 { "utf8" } else { charset.name() }
}

/// The server sends a surrogate as three bytes that are not UTF-8.
fn without_surrogates(mut sent: Vec<u8>) -> String {
    for start in memchr::memchr_iter(0xED, &sent).collect::<Vec<_>>() {
        if sent[start + 1] >= 0xA0 {
            sent[start..start + 3].copy_from_slice("\u{FFFD}".as_bytes());
        }
    }
    String::from_utf8(sent).unwrap()
}

#[track_caller]
fn assert_reads_as(charset: Charset, bytes: &[u8], sent: Vec<u8>) {
    let (ours, theirs) = (charset.decode(bytes), without_surrogates(sent));
    if ours != theirs {
        let difference = ours.chars().zip(theirs.chars()).enumerate().find(|(_, (ours, theirs))| ours != theirs);
        panic!("{charset:?}: {} bytes against the server's {}, first {difference:?}", ours.len(), theirs.len());
    }
}

fn check_codes(connection: &mut Conn, charset: Charset) {
    connection.query_drop(format!("CREATE TEMPORARY TABLE texts (a LONGTEXT CHARSET {})", sql_name(charset))).unwrap();
    for shape in shapes(charset) {
        let bytes = storable(connection, charset, &shape);
        assert!(!bytes.is_empty(), "{charset:?} {shape:?}");
        connection.query_drop("DELETE FROM texts").unwrap();
        connection.exec_drop("INSERT INTO texts VALUES (CAST(? AS BINARY))", (&bytes,)).unwrap();
        let (stored, sent): (Vec<u8>, Vec<u8>) =
            connection.query_first("SELECT CAST(a AS BINARY), a FROM texts").unwrap().unwrap();
        // MySQL 8 refuses what is not ASCII in an ascii column, and the rest of the text with it.
        assert!(stored == bytes || charset == Charset::ASCII, "{charset:?} {shape:?} was not stored whole");
        assert_reads_as(charset, &stored, sent);
    }
    connection.query_drop("DROP TEMPORARY TABLE texts").unwrap();
}

fn check_collations(connection: &mut Conn, version: Version) {
    let sql = match version {
        Version::MariaDb | Version::MariaDb118 => {
            "SELECT full_collation_name, id, character_set_name FROM collation_character_set_applicability"
        }
        _ => "SELECT collation_name, id, character_set_name FROM collations",
    };
    connection.select_db("information_schema").unwrap();
    let collations: Vec<(String, u32, String)> = connection.query(sql).unwrap();
    assert!(collations.len() > 200);
    for (collation, id, charset) in collations {
        let charset = Some(Charset::from_name(&charset).unwrap());
        assert_eq!(Charset::from_collation_id(id), charset, "{collation}");
        assert_eq!(Charset::from_collation_name(&collation.to_uppercase()), charset, "{collation}");
    }
}

/// No column accepts these, but a statement's text can hold them. MySQL would drop the byte after a bad lead byte.
fn check_ill_formed_text(server: &Server, charset: Charset) {
    let mut connection = server.connect();
    let name = charset.name();
    connection.query_drop(format!("SET NAMES {name}; SET character_set_results = utf8mb4")).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let bytes: Vec<u8> = (0..random.usize(1..60)).map(|_| random.u8(..)).collect();
        assert_reads_as(charset, &bytes, connection.exec_first("SELECT ?", (&bytes,)).unwrap().unwrap());
    }
}

fn agrees_with(version: Version) {
    let server = Server::start(version, &["--sql-mode=", "--default-tmp-storage-engine=MyISAM"]);
    let values = ANY.map(|byte| format!("({byte})")).collect::<Vec<_>>().join(", ");
    server
        .execute(&format!("CREATE DATABASE t; CREATE TABLE t.bytes (n INT KEY); INSERT INTO t.bytes VALUES {values}"));
    let mut connection = server.connect();
    check_collations(&mut connection, version);
    let charsets: Vec<(String, u8)> =
        connection.query("SELECT character_set_name, maxlen FROM character_sets").unwrap();
    assert!(charsets.len() >= 40);
    connection.select_db("t").unwrap();
    for (name, max_char_len) in charsets {
        let charset = Charset::from_name(&name).unwrap();
        assert_eq!(charset.max_char_len(), max_char_len, "{name}");
        check_codes(&mut connection, charset);
        if version.is_mariadb() && max_char_len > 1 && charset.is_ascii_superset() && !charset.is_utf8() {
            check_ill_formed_text(&server, charset);
        }
    }
}

crate::support::test_each_version!(agrees_with);

#[test]
fn constants_name_their_charsets() {
    let constants = [Charset::BINARY, Charset::UTF8MB4, Charset::UTF8MB3, Charset::LATIN1, Charset::ASCII];
    assert_eq!(constants.map(Charset::name), ["binary", "utf8mb4", "utf8mb3", "latin1", "ascii"]);
}

#[test]
fn unknown_collations_have_no_charset() {
    assert_eq!(["uca1400_ai_ci", "default", ""].map(Charset::from_collation_name), [None; 3]);
    assert_eq!([0, 17, 324, 1024, 3328, u32::MAX].map(Charset::from_collation_id), [None; 6]);
}

#[test]
fn ucs2_keeps_a_surrogate_pair() {
    assert_eq!(Charset::from_name("ucs2").unwrap().decode(b"\xD8\x3C\xDF\x32\xD8\x3C"), "🌲\u{FFFD}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_bytes_decode_the_same_both_ways(bytes in prop::collection::vec(any::<u8>(), 0..700), id in 0..256u32) {
        let charset = Charset::from_collation_id(id).unwrap_or(Charset::UTF8MB4);
        let mut appended = String::from("é");
        charset.decode_into(&bytes, &mut appended);
        prop_assert_eq!(appended, format!("é{}", charset.decode(&bytes)));
    }
}
