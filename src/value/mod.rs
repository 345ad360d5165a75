//! Typed, borrowed column values.

mod charset;

pub use charset::Charset;
