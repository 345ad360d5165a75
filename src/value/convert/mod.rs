//! Values as other types. A conversion is exact or an error.

#[cfg(feature = "serde")]
mod deserialize;
mod display;
mod error;
mod relocate;
#[cfg(feature = "serde")]
mod serialize;
mod try_from;

#[cfg(feature = "serde")]
pub use deserialize::{FromJson, Logged};
pub use error::ConvertError;
