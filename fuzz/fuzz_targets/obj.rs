//! Fuzzes the OBJ reader.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| longshape_fuzz::mesh("text.obj", bytes));
