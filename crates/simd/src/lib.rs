//! The instruction set that numeric code uses: the CPU's widest, unless `EDGETWIN_SIMD` caps it.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

use std::sync::LazyLock;

use pulp::Arch;

/// The environment variable that caps the instruction set: `avx512`, `avx2` or `scalar`.
pub const CAP: &str = "EDGETWIN_SIMD";

static CHOSEN: LazyLock<Result<Arch, UnknownCap>> =
    LazyLock::new(|| widest_within(&std::env::var_os(CAP).unwrap_or_default().to_string_lossy()));

/// The value of [`CAP`] names no instruction set.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{CAP} is `{0}`; set it to avx512, avx2 or scalar, or unset it to use all that the CPU has"
)]
pub struct UnknownCap(String);

/// The widest instruction set that both this CPU and the cap allow. The cap is read once.
///
/// # Panics
/// If the cap is unknown, which [`name`] reports as an error.
#[inline]
pub fn arch() -> Arch {
    match &*CHOSEN {
        Ok(arch) => *arch,
        Err(error) => refuse(error),
    }
}

#[cold]
fn refuse(error: &UnknownCap) -> ! {
    panic!("{error}")
}

/// The name of the instruction set in use: `avx512`, `avx2`, `neon` or `scalar`.
pub fn name() -> Result<&'static str, UnknownCap> {
    CHOSEN.clone().map(name_of)
}

fn name_of(arch: Arch) -> &'static str {
    match arch {
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Arch::V4(_) => "avx512",
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Arch::V3(_) => "avx2",
        #[cfg(target_arch = "aarch64")]
        Arch::Neon(_) => "neon",
        _ => "scalar",
    }
}

/// The widest instruction set that this CPU has within `cap`. An empty cap allows them all.
pub fn widest_within(cap: &str) -> Result<Arch, UnknownCap> {
    match (cap.trim().to_ascii_lowercase().as_str(), Arch::new()) {
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        ("avx2", Arch::V4(wider)) => Ok(Arch::V3(*wider)),
        ("" | "avx512" | "avx2", widest) => Ok(widest),
        ("scalar", _) => Ok(Arch::Scalar),
        _ => Err(UnknownCap(cap.to_owned())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cap_narrows_the_instruction_set_and_never_widens_it() {
        let within = |cap| name_of(widest_within(cap).unwrap());
        let widest = name_of(Arch::new());
        assert_eq!(["", "avx512"].map(within), [widest; 2]);
        assert_eq!(within("AVX2"), if widest == "avx512" { "avx2" } else { widest });
        assert_eq!(within("scalar"), "scalar");
    }

    #[test]
    fn an_unknown_cap_is_refused_with_the_choices() {
        let message = widest_within("sse2").unwrap_err().to_string();
        assert!(message.contains("`sse2`") && message.contains("avx512, avx2 or scalar"));
    }
}
