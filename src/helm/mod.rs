//! helm's command lines.
