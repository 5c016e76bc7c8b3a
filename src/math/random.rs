//! Seeded random streams, so that no result depends on the thread count.

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

/// The generator behind every simulation and sign flip.
pub type Stream = rand_xoshiro::Xoshiro256PlusPlus;

/// Stream number `index` of `seed`. Give each parallel task its own index.
pub fn stream(seed: u64, index: u64) -> Stream {
    let base: u64 = Stream::seed_from_u64(seed).random();
    Stream::seed_from_u64(base ^ index.wrapping_mul(0xD134_2543_DE82_EF95))
}

/// A standard normal draw.
pub fn normal(stream: &mut Stream) -> f64 {
    stream.sample(StandardNormal)
}
