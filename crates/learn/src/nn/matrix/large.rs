//! Large products, by `gemm`'s kernels for the instruction set in use.

use gemm_common::Parallelism;
use gemm_common::gemm::gemm_basic_generic;
use gemm_common::simd::{self, MixedSimd};
use pulp::Arch;

use super::{Onto, View};

/// `out = onto + left · right`, where `out` is row-major.
///
/// # Safety
/// Each view must lie within its values, and each axis must be one run. `out` must hold a value for
/// each row of `left` and column of `right`, and `right` a row for each column of `left`.
#[inline(never)]
pub(super) unsafe fn multiply(arch: Arch, out: &mut [f32], onto: Onto, left: View, right: View) {
    let width = right.columns.len;
    if let Onto::Bias(bias) = onto {
        out.chunks_exact_mut(width).for_each(|row| row.copy_from_slice(bias));
    }
    // The kernels write column-major results, so they are asked for `outᵀ = rightᵀ · leftᵀ`.
    macro_rules! call {
        ($function:expr $(, $simd:expr, $($kernels:expr),*)?) => {
            $function(
                $($simd,)?
                width,
                left.rows.len,
                left.columns.len,
                out.as_mut_ptr(),
                width as isize,
                1,
                !matches!(onto, Onto::Zero),
                right.values.as_ptr(),
                right.rows.step as isize,
                right.columns.step as isize,
                left.values.as_ptr(),
                left.rows.step as isize,
                left.columns.step as isize,
                1.0,
                1.0,
                false,
                false,
                false,
                $($($kernels,)*)?
                Parallelism::None,
            )
        };
    }
    // `gemm` always chooses the CPU's widest kernels, so narrower ones are named here as it names them.
    macro_rules! narrow {
        ($kernels:ident, $simd:ty, $lanes:literal) => {{
            use gemm_f32::microkernel::$kernels::f32::{H_M, H_N, H_UKR, MR_DIV_N, NR, UKR};
            call!(
                gemm_basic_generic::<_, f32, $lanes, { MR_DIV_N * $lanes }, NR, MR_DIV_N, H_M, H_N>,
                <$simd as MixedSimd<f32, f32, f32, f32>>::try_new().expect("`arch` proves it"),
                |a, b, c| a * b + c,
                &UKR,
                &H_UKR,
                false
            )
        }};
    }
    // SAFETY: the caller's promise bounds all three matrices, and `out` is borrowed uniquely.
    unsafe {
        match arch {
            Arch::Scalar => narrow!(scalar, simd::Scalar, 1),
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            Arch::V3(_) => narrow!(fma, simd::V3, 8),
            _ => call!(gemm_f32::gemm::f32::get_gemm_fn()),
        }
    }
}
