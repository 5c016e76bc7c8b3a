//! Fuzzes the FreeSurfer reader.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| longshape_fuzz::mesh("freesurfer.white", bytes));
