//! Random streams derived from a seed and a purpose, so that no draw shifts another.

/// The generator behind every stream: named and portable, so a seed keeps its meaning.
pub type Stream = rand_pcg::Pcg64Mcg;

/// Folds `value` into `state` with SplitMix64's finaliser.
#[inline]
pub const fn mix(state: u64, value: u64) -> u64 {
    let mut z = state
        .rotate_left(27)
        .wrapping_add(value)
        .wrapping_mul(0x9e37_79b9_7f4a_7c15)
        .wrapping_add(state);
    z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

/// A name as a number (FNV-1a).
#[inline]
pub const fn key(name: &str) -> u64 {
    let bytes = name.as_bytes();
    let mut hash = 0xcbf2_9ce4_8422_2325_u64;
    let mut i = 0;
    while i < bytes.len() {
        hash = (hash ^ bytes[i] as u64).wrapping_mul(0x100_0000_01b3);
        i += 1;
    }
    hash
}

/// The stream for the `index`th thing drawn for `purpose` under `seed`.
#[inline]
pub fn stream(seed: u64, purpose: &str, index: u64) -> Stream {
    from_key(mix(mix(key(purpose), seed), index))
}

#[inline]
pub(crate) fn from_key(key: u64) -> Stream {
    Stream::new(u128::from(key) << 64 | u128::from(mix(key, 1)))
}
