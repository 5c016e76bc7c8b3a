//! Fuzzes the legacy VTK reader.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| longshape_fuzz::mesh("ascii-5.1.vtk", bytes));
