//! The instruction set that numeric code uses.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

/// The widest instruction set that this CPU has.
#[inline]
pub fn arch() -> pulp::Arch {
    pulp::Arch::new()
}
