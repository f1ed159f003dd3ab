//! The tiles' raw loads and stores, each of which a debug assertion holds within its slice.

use pulp::bytemuck::Pod;
use pulp::{MemMask, Simd};

/// The slice that a matrix lies in, without its lifetime, since an output may also be an input.
#[derive(Clone, Copy)]
pub(super) struct Operand(*const [f32]);

/// The first lanes of a vector, where a row ends within it.
#[derive(Clone, Copy)]
pub(super) struct Tail<S: Simd> {
    pub lanes: usize,
    mask: MemMask<S::m32s>,
}

impl<S: Simd> Tail<S> {
    /// Rebuilding the mask drops pulp's out-of-line load and store routines.
    #[inline(always)]
    pub fn new(simd: S, lanes: usize) -> Self {
        Self { lanes, mask: MemMask::new(simd.mask_between_m32s(0, lanes as u32).mask()) }
    }
}

impl Operand {
    pub fn input(values: &[f32]) -> Self {
        Self(values)
    }

    pub fn output(values: &mut [f32]) -> Self {
        Self(std::ptr::from_mut(values))
    }

    /// The place of the value at `index`, which is checked only when it is read or written.
    #[inline(always)]
    pub fn place(self, index: usize) -> *const f32 {
        self.0.cast::<f32>().wrapping_add(index)
    }

    /// # Safety
    /// All of the `T` at `place` must lie within the slice.
    #[inline(always)]
    pub unsafe fn read<T: Pod>(self, place: *const f32) -> T {
        self.check(place, size_of::<T>());
        // SAFETY: the caller's promise.
        unsafe { place.cast::<T>().read_unaligned() }
    }

    /// # Safety
    /// As for [`Self::read`], and this must be an [output](Self::output).
    #[inline(always)]
    pub unsafe fn write<T: Pod>(self, place: *const f32, value: T) {
        self.check(place, size_of::<T>());
        // SAFETY: the caller's promise.
        unsafe { place.cast::<T>().cast_mut().write_unaligned(value) }
    }

    /// # Safety
    /// The tail's lanes from `place` on must lie within the slice.
    #[inline(always)]
    pub unsafe fn read_tail<S: Simd>(self, simd: S, place: *const f32, tail: Tail<S>) -> S::f32s {
        self.check(place, tail.lanes * size_of::<f32>());
        // SAFETY: the caller's promise.
        unsafe { simd.mask_load_ptr_f32s(tail.mask, place) }
    }

    /// # Safety
    /// As for [`Self::read_tail`], and this must be an [output](Self::output).
    #[inline(always)]
    pub unsafe fn write_tail<S: Simd>(
        self,
        simd: S,
        place: *const f32,
        tail: Tail<S>,
        value: S::f32s,
    ) {
        self.check(place, tail.lanes * size_of::<f32>());
        // SAFETY: the caller's promise.
        unsafe { simd.mask_store_ptr_f32s(tail.mask, place.cast_mut(), value) }
    }

    #[inline(always)]
    fn check(self, place: *const f32, bytes: usize) {
        debug_assert!(
            self.place(0) <= place && place.wrapping_byte_add(bytes) <= self.place(self.0.len()),
            "a tile reaches outside its matrix"
        );
    }
}
