//! The Config Management Plugin protocol.
