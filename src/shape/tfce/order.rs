//! The order in which vertices join clusters: for each sign, by descending |z|.
//!
//! Two passes of a radix sort order the vertices by a fixed-point key. The few runs of equal keys that are then out of
//! order get a comparison sort, so the result is exact for any scale of z.

/// The bits of a radix sort digit. A key has two digits.
const DIGIT_BITS: u32 = 10;
const BUCKET_COUNT: usize = 1 << DIGIT_BITS;
/// The |z| at which keys saturate. It must be a power of two.
const KEY_RANGE: f32 = 8.0;

/// A vertex and its z.
#[derive(Clone, Copy, Default)]
pub struct Entry {
    pub z: f32,
    pub vertex: u32,
}

/// A key that ascends as |z| descends, with negative values first.
fn compute_key(z: f32) -> u32 {
    const MAGNITUDE_BITS: u32 = 2 * DIGIT_BITS - 1;
    // The mantissa of a float between two powers of two is a fixed-point number.
    let mantissa = (z.abs() + KEY_RANGE).min((2.0 * KEY_RANGE).next_down()).to_bits() - KEY_RANGE.to_bits();
    let magnitude = mantissa >> (f32::MANTISSA_DIGITS - 1 - MAGNITUDE_BITS);
    !(u32::from(z.is_sign_negative()) << MAGNITUDE_BITS | magnitude)
}

fn get_digit(key: u32, position: u32) -> usize {
    (key >> (position * DIGIT_BITS)) as usize % BUCKET_COUNT
}

/// Buffers that are reused between maps.
#[derive(Default)]
pub struct Sorter {
    keys: Vec<u32>,
    /// The vertices in order of the low digit.
    vertices: Vec<u32>,
    entries: Vec<Entry>,
}

impl Sorter {
    /// Returns the negative and the positive entries of `z`, each by descending magnitude.
    pub fn sort_by_sign(&mut self, z: &[f32]) -> [&[Entry]; 2] {
        self.keys.clear();
        self.keys.extend(z.iter().map(|&z| compute_key(z)));
        self.vertices.resize(z.len(), 0);
        self.entries.resize(z.len(), Entry::default());
        let (keys, vertices, entries) = (&self.keys[..z.len()], &mut self.vertices[..], &mut self.entries[..]);

        let mut offsets = [[0_u32; BUCKET_COUNT]; 2];
        for &key in keys {
            offsets[0][get_digit(key, 0)] += 1;
            offsets[1][get_digit(key, 1)] += 1;
        }
        for counts in &mut offsets {
            counts.iter_mut().fold(0, |total, count| total + std::mem::replace(count, total));
        }
        let negative_count = offsets[1][BUCKET_COUNT / 2] as usize;
        let mut claim_index = |vertex: u32, position: u32| {
            let offset = &mut offsets[position as usize][get_digit(keys[vertex as usize], position)];
            std::mem::replace(offset, *offset + 1) as usize
        };
        for vertex in 0..z.len() as u32 {
            vertices[claim_index(vertex, 0)] = vertex;
        }
        for &vertex in &*vertices {
            entries[claim_index(vertex, 1)] = Entry { z: z[vertex as usize], vertex };
        }
        <[_; 2]>::from(entries.split_at_mut(negative_count)).map(|entries| {
            sort_ties(entries, keys);
            &*entries
        })
    }
}

/// Sorts each run of equal `keys` in which |z| does not descend. `entries` have one sign and are sorted by key.
fn sort_ties(mut entries: &mut [Entry], keys: &[u32]) {
    // The bits of floats of one sign sort as their magnitudes do.
    while let Some(index) = entries.array_windows().position(|[a, b]| a.z.to_bits() < b.z.to_bits()) {
        let key = keys[entries[index].vertex as usize];
        let is_tied = |entry: &&Entry| keys[entry.vertex as usize] == key;
        let start = index - entries[..index].iter().rev().take_while(is_tied).count();
        let end = index + entries[index..].iter().take_while(is_tied).count();
        entries[start..end].sort_unstable_by_key(|entry| !entry.z.to_bits());
        entries = &mut entries[end..];
    }
}
