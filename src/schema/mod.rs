//! Tables as they stood at a log position.
