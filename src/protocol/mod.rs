//! The client protocol, free of I/O.
