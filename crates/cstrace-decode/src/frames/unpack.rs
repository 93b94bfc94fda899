//! Restores the data bytes of a frame and finds its IDs, all at once.
//!
//! SSE2 and NEON are part of every x86-64 and AArch64 target, so the form is chosen when
//! compiling. `unsafe` only says so to the compiler.

use super::{FRAME, Frame};

/// The frame with bit 0 of each even byte restored, and a mask with bit n set if byte n is an ID.
#[inline(always)]
#[allow(unsafe_code, unreachable_code)]
pub(super) fn unpack(frame: &Frame) -> (Frame, u16) {
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    // SAFETY: the target has SSE2.
    return unsafe { sse2(frame) };
    #[cfg(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))]
    // SAFETY: the target has NEON.
    return unsafe { neon(frame) };
    scalar(frame)
}

/// The places of the bits in such a mask.
#[inline(always)]
pub(super) fn positions(ids: u16) -> impl Iterator<Item = usize> {
    let rest = std::iter::successors(Some(ids), |ids| Some(ids & ids.wrapping_sub(1)));
    rest.take_while(|&ids| ids != 0).map(|ids| ids.trailing_zeros() as usize % FRAME)
}

/// Whether the last byte has the flag of the even byte `at`. An ID then waits for one more byte.
#[inline(always)]
pub(super) fn is_flagged(frame: &Frame, at: usize) -> bool {
    frame[FRAME - 1] >> (at / 2) & 1 != 0
}

/// For each last byte of a frame, the bits that it gives to the even bytes.
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
static LOW_BITS: [u128; 256] = {
    let (mut table, mut flags) = ([0; 256], 1);
    while flags < 256 {
        table[flags] = table[flags >> 1] << 16 | flags as u128 & 1;
        flags += 1;
    }
    table
};

#[inline]
pub(super) fn scalar(frame: &Frame) -> (Frame, u16) {
    let (mut data, mut ids) = (*frame, 0);
    for at in (0..FRAME).step_by(2) {
        data[at] |= u8::from(is_flagged(frame, at));
        ids |= u16::from(frame[at] & 1) << at;
    }
    (data, ids)
}

#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
#[target_feature(enable = "sse2")]
#[inline]
fn sse2(frame: &Frame) -> (Frame, u16) {
    use std::arch::x86_64::*;
    let bytes: __m128i = bytemuck::cast(*frame);
    let flags = _mm_extract_epi16::<7>(bytes) as usize >> 8;
    let data = _mm_or_si128(bytes, bytemuck::cast(LOW_BITS[flags]));
    let ids = _mm_movemask_epi8(_mm_slli_epi16::<7>(bytes)) & 0x5555;
    (bytemuck::cast(data), ids as u16)
}

#[cfg(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))]
#[target_feature(enable = "neon")]
#[inline]
fn neon(frame: &Frame) -> (Frame, u16) {
    use std::arch::aarch64::*;
    let pairs: uint16x8_t = bytemuck::cast(*frame);
    let one = vdupq_n_u16(1);
    let down: int16x8_t = bytemuck::cast([0i16, -1, -2, -3, -4, -5, -6, -7]);
    let up: int16x8_t = bytemuck::cast([0i16, 2, 4, 6, 8, 10, 12, 14]);
    let flags = vandq_u16(vshlq_u16(vdupq_n_u16(frame[FRAME - 1].into()), down), one);
    let ids = vaddvq_u16(vshlq_u16(vandq_u16(pairs, one), up));
    (bytemuck::cast(vorrq_u16(pairs, flags)), ids)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 20_000,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_vector_form_equals_its_scalar_twin(frame: [u8; 16]) {
            prop_assert_eq!(super::unpack(&frame), super::scalar(&frame));
        }
    }
}
