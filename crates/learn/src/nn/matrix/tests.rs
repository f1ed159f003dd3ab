//! Every tile, on every instruction set that this CPU has, against three plain loops.

use super::*;

fn instruction_sets() -> [Arch; 3] {
    ["avx512", "avx2", "scalar"].map(|cap| edgetwin_simd::widest_within(cap).unwrap())
}

/// Small whole numbers, whose sums are exact in any order.
fn numbers(len: usize, stride: usize) -> Vec<f32> {
    (0..len).map(|index| (index * stride % 13) as f32 - 6.0).collect()
}

fn check(arch: Arch, height: usize, width: usize, depth: usize) {
    let left = numbers(height * depth, 3);
    let right = numbers(depth * width, 5);
    let bias = numbers(width, 7);
    let len = height * width;
    let view = View::row_major(&left, height, depth);
    for (onto, added) in [
        (Onto::Zero, vec![0.0; len]),
        (Onto::Bias(&bias), bias.repeat(height)),
        (Onto::Output, vec![9.0; len]),
    ] {
        let expected = |down: usize, across: usize| -> Vec<f32> {
            let term =
                |at: usize, k| left[at / width * depth + k] * right[k * down + at % width * across];
            let sums = (0..len).map(|at| added[at] + (0..depth).map(|k| term(at, k)).sum::<f32>());
            sums.chain([9.0]).collect()
        };
        // The last value is a guard, which must not be written.
        let mut plain = vec![9.0; len + 1];
        let mut transposed = vec![9.0; len + 1];
        multiply::<false>(arch, &mut plain[..len], onto, view, &right, width);
        multiply::<true>(arch, &mut transposed[..len], onto, view, &right, width);
        assert!(plain == expected(width, 1), "{arch:?} {height}x{width}x{depth}");
        assert!(transposed == expected(1, depth), "{arch:?} {height}x{width}x{depth}, dots");
    }
}

#[test]
fn small_products_are_exact() {
    for arch in instruction_sets() {
        for height in 1..=13 {
            for width in [1, 3, 8, 16, 17, 32, 41, 64, 77] {
                [1, 16, 21].into_iter().for_each(|depth| check(arch, height, width, depth));
            }
        }
    }
}

#[test]
fn large_products_are_exact() {
    instruction_sets().into_iter().for_each(|arch| check(arch, 64, 513, 515));
}

/// (1 + 2⁻¹²)² is 1 + 2⁻¹¹ + 2⁻²⁴, whose last term only a fused multiply-add keeps.
#[test]
fn a_large_scalar_product_does_not_use_the_cpus_fused_multiply_add() {
    let factor = 1.0 + 2f32.powi(-12);
    let mut left = vec![0.0; 64 * 512];
    left[..2].copy_from_slice(&[-factor, factor]);
    for arch in instruction_sets() {
        let mut out = vec![0.0; 64 * 512];
        let left = View::row_major(&left, 64, 512);
        multiply::<false>(arch, &mut out, Onto::Zero, left, &vec![factor; 512 * 512], 512);
        assert_eq!(out[0] == 0.0, matches!(arch, Arch::Scalar), "{arch:?}");
    }
}

#[test]
#[cfg(debug_assertions)]
#[should_panic(expected = "a tile reaches outside its matrix")]
fn a_tile_that_reaches_past_an_operand_is_caught() {
    let values = [1.0; 4];
    arch().dispatch(Checked::<false> {
        out: Operand::output(&mut [0.0; 2]),
        onto: None,
        left: View::ones(2),
        right: Operand::input(&values[..3]),
        width: 2,
    });
}

#[test]
#[should_panic(expected = "assertion failed")]
fn a_view_past_its_values_is_refused() {
    product(&mut [0.0; 2], Onto::Zero, View::row_major(&[0.0; 3], 2, 2), &[0.0; 2], 1);
}
