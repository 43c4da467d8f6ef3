//! No file makes the SOPS reader panic, hang or use much memory, and a file that it writes again
//! holds the same plaintext.
#![no_main]

#[path = "../../src/sops/mod.rs"]
mod sops;

use sops::{DataKey, File, Bounds};

const LIMITS: Bounds = Bounds {
    size: 1 << 20,
    depth: 128,
};

/// The data key of the seeds, so that mutations get past the cipher. It protects nothing.
const KEY: &[u8; 32] = include_bytes!("../seeds/sops-data-key");

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = sops::combine(&bytes.chunks(33).take(5).collect::<Vec<_>>());
    let file = match File::parse("secrets.yaml", bytes, LIMITS) {
        Ok(Some(file)) => file,
        Ok(None) => return,
        Err(error) => return drop(error.to_string()),
    };
    let _ = (file.with_placeholders(true), file.with_placeholders(false));
    let key = DataKey::new(KEY).unwrap();
    let copy = file.with_stand_in("name");
    let decrypted = match file.decrypt(&key) {
        Ok(decrypted) => decrypted,
        Err(error) => return drop(error.to_string()),
    };
    let _ = decrypted.native();
    if let (Ok(values), Ok(copy)) = (decrypted.values(), copy) {
        let again = File::parse("secrets.yaml", &copy, LIMITS)
            .unwrap()
            .unwrap();
        assert_eq!(values, again.decrypt(&key).unwrap().values().unwrap());
    }
});
