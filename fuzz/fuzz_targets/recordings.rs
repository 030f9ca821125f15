//! Any bytes, as a `.cork` or a `.tch` file, give a report or a refusal. Checksums are not checked here.

#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    corkscrews_core::report::render_every_way(file);
});
