//! Takes four frames of one source at a time, on processors that can close up bytes by a mask.
//!
//! It only gives the [splitter](super::splitter) a start. That takes the same frames one by one,
//! with SSE2, NEON or neither, at half the speed. NEON has no such instruction.

use super::Frame;

/// Copies to the start of `into` the data of some of the first `frames` that state no ID but `id`.
/// Returns how many frames and how many bytes. What `into` has after those is spoilt.
#[inline(always)]
#[allow(unsafe_code, unused_variables)]
pub(super) fn unpack(frames: &[Frame], id: u8, into: &mut [u8]) -> (usize, usize) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512vbmi2") && is_x86_feature_detected!("avx512bw") {
        // SAFETY: the processor has both, and none that has them lacks POPCNT.
        return unsafe { avx512(frames, id, into) };
    }
    (0, 0)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512vbmi2,avx512bw,popcnt")]
fn avx512(frames: &[Frame], id: u8, into: &mut [u8]) -> (usize, usize) {
    use std::arch::x86_64::*;

    use super::FRAME;
    const FLAG_BYTES: u64 = 0x8000_8000_8000_8000;
    let flag_bits = _mm512_broadcast_i32x4(_mm_setr_epi16(1, 2, 4, 8, 16, 32, 64, 128));
    let (one, last) = (_mm512_set1_epi16(1), _mm512_set1_epi8(FRAME as i8 - 1));
    let restated = _mm512_set1_epi8((id << 1 | 1) as i8);
    let (mut taken, mut len) = (0, 0);
    for &four in frames.as_chunks::<4>().0 {
        let Some(room) = into.get_mut(len..len + 4 * FRAME) else { break };
        let bytes: __m512i = bytemuck::cast(four);
        let ids = _mm512_test_epi8_mask(bytes, one);
        if _mm512_mask_cmpneq_epi8_mask(ids, bytes, restated) != 0 {
            break;
        }
        let flags = _mm512_and_si512(_mm512_shuffle_epi8(bytes, last), flag_bits);
        let data = _mm512_or_si512(bytes, _mm512_min_epu8(flags, one));
        let kept = !(ids | FLAG_BYTES);
        room.copy_from_slice(bytemuck::bytes_of(&_mm512_maskz_compress_epi8(kept, data)));
        (taken, len) = (taken + 4, len + kept.count_ones() as usize);
    }
    (taken, len)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::unpack::scalar;
    use super::super::{FRAME, Frame};

    const ID: u8 = 0x10;

    /// Most even bytes are data, a few restate the ID, and now and then one changes it.
    fn frame() -> impl Strategy<Value = Frame> {
        let even = prop_oneof![
            400 => any::<u8>().prop_map(|byte| byte & !1),
            50 => Just(ID << 1 | 1),
            1 => any::<u8>(),
        ];
        prop::array::uniform8((even, any::<u8>()))
            .prop_map(|pairs| bytemuck::cast(pairs.map(<[u8; 2]>::from)))
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn it_equals_the_scalar_form(frames in prop::collection::vec(frame(), 0..40), room in 0..700usize) {
            let mut got = vec![0; room];
            let (taken, len) = super::unpack(&frames, ID, &mut got);
            let mut expected = Vec::new();
            for frame in &frames[..taken] {
                let (data, ids) = scalar(frame);
                for at in 0..FRAME - 1 {
                    match ids >> at & 1 {
                        0 => expected.push(data[at]),
                        _ => prop_assert_eq!(frame[at] >> 1, ID),
                    }
                }
            }
            prop_assert_eq!(&got[..len], expected);
        }
    }
}
