//! GTIDs.
