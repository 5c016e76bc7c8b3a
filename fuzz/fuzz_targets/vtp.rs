//! Fuzzes the VTP reader.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| longshape_fuzz::mesh("ascii.vtp", bytes));
