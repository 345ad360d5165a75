//! Assembling transactions: the first pass, and where it holds events until their outcome is known.

pub mod assembler;
pub mod blocks;
pub mod boundaries;
pub mod held;
pub mod prepared;
pub mod transaction;
