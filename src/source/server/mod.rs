//! Talking to a live server.
