//! The SOPS format: parse, decrypt, verify. No I/O.
