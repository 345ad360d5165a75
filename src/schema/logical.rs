//! What a column's values mean, whatever the server calls its type.
