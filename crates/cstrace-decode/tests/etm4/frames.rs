//! Formatter frames.

use std::collections::BTreeMap;

use cstrace_decode::frames::{Deformatter, FrameSink, Framing, Marker};
use cstrace_encode::frames::{self, Formatter};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::harness::{cut, seeded};

#[derive(Debug, Default, PartialEq)]
struct Found {
    streams: BTreeMap<Option<u8>, Vec<u8>>,
    /// Each with the number of source bytes before it.
    markers: Vec<(usize, Marker)>,
}

impl FrameSink for Found {
    fn data(&mut self, _: u64, id: Option<u8>, bytes: &[u8]) {
        self.streams.entry(id).or_default().extend(bytes);
    }

    fn marker(&mut self, _: u64, marker: Marker) {
        self.markers.push((self.streams.values().map(Vec::len).sum(), marker));
    }
}

fn split(framing: Framing, buffer: &[u8], lengths: &[usize]) -> Found {
    let (mut deformatter, mut found) = (Deformatter::new(framing), Found::default());
    cut(buffer, lengths).for_each(|piece| deformatter.push(piece, &mut found));
    deformatter.finish(&mut found);
    found
}

fn framing() -> impl Strategy<Value = Framing> {
    prop::sample::select(&[Framing::Memory, Framing::Port, Framing::Dstream][..])
}

/// Mostly the bytes that syncs are made of.
fn awkward_bytes(most: usize) -> impl Strategy<Value = Vec<u8>> {
    vec(prop_oneof![Just(0xff), Just(0xff), Just(0x7f), any::<u8>()], 1..most)
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn interleaved_sources_come_apart(
        seed: u64,
        streams in prop::collection::btree_map(1..0x70u8, awkward_bytes(300), 1..9),
        framing in framing(),
        fsync_period in 1..20usize,
        hsyncs in vec(prop::bool::weighted(0.1), 1..50),
        lengths in vec(1..600usize, 1..5),
    ) {
        let sources: Vec<_> = streams.iter().map(|(&id, bytes)| (id, &bytes[..])).collect();
        let memory = frames::interleave(seed, &sources);
        // An HSYNC is never followed by another.
        let mut last = usize::MAX;
        let port = frames::trace_port(&memory, fsync_period, |at| std::mem::replace(&mut last, at) != at && hsyncs[at % hsyncs.len()]);
        let buffer = match framing {
            Framing::Memory | Framing::Unsynced { .. } => memory,
            Framing::Port => port,
            Framing::Dstream => frames::dstream(&port),
        };
        let expected = Found { streams: streams.into_iter().map(|(id, bytes)| (Some(id), bytes)).collect(), markers: vec![] };
        let mut found = split(framing, &buffer, &lengths);
        found.markers.retain(|(_, marker)| !matches!(marker, Marker::Trigger(_)));
        prop_assert_eq!(found, expected);
    }

    /// Where it can, the deformatter takes four frames at a time, but not from pieces of one.
    #[test]
    fn long_runs_come_apart_as_single_frames_do(
        mut buffer in vec(any::<u8>(), 4000..6000),
        ids in vec((any::<prop::sample::Index>(), prop::sample::select(&[3u8, 3, 3, 5][..])), 0..200),
    ) {
        buffer.iter_mut().step_by(2).for_each(|byte| *byte &= !1);
        ids.iter().for_each(|(at, id)| buffer[at.index(4000) & !1] = *id);
        prop_assert_eq!(split(Framing::Memory, &buffer, &[usize::MAX]), split(Framing::Memory, &buffer, &[16]));
    }

    #[test]
    fn any_bytes_cut_anywhere_give_the_same(buffer in awkward_bytes(3000), framing in framing(), lengths in vec(1..40usize, 1..5)) {
        prop_assert_eq!(split(framing, &buffer, &lengths), split(framing, &buffer, &[usize::MAX]));
    }
}

#[test]
fn every_even_byte_can_change_the_id() {
    let frame = [3, 0xa1, 5, 0xa2, 7, 0xa3, 9, 0xa4, 11, 0xa5, 13, 0xa6, 15, 0xa7, 17, 0b0100_0000];
    let found = split(Framing::Memory, &frame, &[16]);
    let mut expected: BTreeMap<_, _> = (1..6).map(|id| (Some(id), vec![0xa0 + id])).collect();
    // The flag of the seventh change holds it back for one byte.
    expected.insert(Some(6), vec![0xa6, 0xa7]);
    assert_eq!(found.streams, expected);
}

#[test]
fn triggers_and_barriers_keep_their_place() {
    let buffer =
        Formatter::new().push(1, b"abc").trigger().push(1, b"de").barrier().push(2, b"f").finish();
    let found = split(Framing::Memory, &buffer, &[7]);
    assert_eq!(found.markers, [(3, Marker::Trigger(None)), (5, Marker::Barrier)]);
    assert_eq!(found.streams[&Some(1)], b"abcde");
    assert_eq!(Framing::detect(&buffer), Framing::Memory);
}

#[test]
fn a_port_that_drops_a_byte_is_back_in_step_at_the_next_fsync() {
    let piece = |byte| frames::trace_port(&frames::format(1, &[byte; 40]), 100, |_| false);
    let (mut first, second) = (piece(0x10), piece(0x20));
    first.pop();
    let buffer = [first, second].concat();
    assert_eq!(Framing::detect(&buffer), Framing::Port);

    let found = split(Framing::Port, &buffer, &[5]);
    let [(before, Marker::Misaligned)] = found.markers[..] else { panic!("{found:?}") };
    assert_eq!(found.streams[&Some(1)][before..], [0x20; 40]);
}

#[test]
fn a_buffer_that_ends_inside_a_frame_says_so() {
    let buffer = frames::format(1, &[0x42; 29]);
    assert_eq!(split(Framing::Memory, &buffer[..20], &[20]).markers, [(14, Marker::CutShort)]);
}
