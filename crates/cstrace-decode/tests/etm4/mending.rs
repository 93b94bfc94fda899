//! Frames from memory that lack bytes, or have a damaged ID.

use std::collections::BTreeMap;

use cstrace_decode::etm4::ASYNC;
use cstrace_decode::frames::{Deformatter, FrameSink, Framing, Marker};
use cstrace_encode::etm4::{Config, encode};
use cstrace_encode::frames::{self, Formatter};
use cstrace_encode::program::{Execution, Options};

const IDS: [u8; 2] = [0x10, 0x13];

#[derive(Debug, Default, PartialEq)]
struct Found {
    /// Each ID's bytes since the last damage.
    streams: BTreeMap<Option<u8>, Vec<u8>>,
    damage: usize,
}

impl FrameSink for Found {
    fn data(&mut self, _: u64, id: Option<u8>, bytes: &[u8]) {
        self.streams.entry(id).or_default().extend(bytes);
    }

    fn marker(&mut self, _: u64, marker: Marker) {
        if marker == Marker::Misaligned {
            *self = Self { damage: self.damage + 1, ..Self::default() };
        }
    }
}

fn split(mut deformatter: Deformatter, buffer: &[u8], piece: usize) -> Found {
    let mut found = Found::default();
    buffer.chunks(piece).for_each(|piece| deformatter.push(piece, &mut found));
    deformatter.finish(&mut found);
    found
}

fn plain(buffer: &[u8]) -> Found {
    split(Deformatter::new(Framing::Memory), buffer, usize::MAX)
}

fn mended(buffer: &[u8], ids: &[u8]) -> Found {
    let deformatter = Deformatter::mending(buffer.len() as u64, ids.iter().copied());
    let [whole, cut] = [usize::MAX, 37].map(|piece| split(deformatter.clone(), buffer, piece));
    assert_eq!(whole, cut);
    whole
}

fn stream(seed: u64) -> Vec<u8> {
    let options = Options { instructions: 60_000, ..Options::random(seed) };
    let config = Config { sync_period: Some(256), ..Config::random(seed, &options) };
    encode(&config, &Execution::random(seed, &options).steps, None)
}

/// `stream` from its first sync point on.
fn from_sync(stream: &[u8]) -> &[u8] {
    let at = stream.windows(ASYNC.len()).position(|it| it == ASYNC);
    &stream[at.unwrap_or(stream.len())..]
}

#[test]
fn whole_frames_pass_as_they_are_even_if_cut_short_or_undescribed() {
    for seed in 0..8 {
        let streams = [stream(seed), stream(!seed)];
        let sources = [(IDS[0], &streams[0][..]), (IDS[1], &streams[1][..])];
        let buffer = frames::interleave(seed, &sources[..1 + seed as usize % 2]);
        for (cut, ids) in [(0, &IDS[..]), (0, &IDS[1..]), (0, &[]), (2, &IDS), (7, &IDS)] {
            let buffer = &buffer[..buffer.len() - cut];
            assert!(mended(buffer, ids) == plain(buffer), "seed {seed}, {cut} cut, {ids:?}");
        }
    }
}

#[test]
fn the_first_sync_point_after_missing_bytes_is_kept() {
    for seed in 0..8 {
        let streams = [stream(seed), stream(!seed)];
        let mut formatter = Formatter::new();
        for (first, second) in streams[0].chunks(90).zip(streams[1].chunks(70)) {
            formatter
                .push(IDS[0], first)
                .push(IDS[1], &second[..second.len() * (seed % 2) as usize]);
        }
        let buffer = formatter.finish();
        let clean = plain(&buffer).streams;
        for lost in 1..16 {
            let (at, mut slipped) = (lost * 7919 % (buffer.len() / 2), buffer.clone());
            let gone = Vec::from_iter(slipped.drain(at..at + lost));
            // Nothing can say whose bytes follow a change of ID that is gone.
            if seed % 2 == 1 && gone.iter().any(|byte| IDS.contains(&(byte >> 1))) {
                continue;
            }
            let before = plain(&buffer[..(at + lost).next_multiple_of(16)]).streams;
            let found = mended(&slipped, &IDS);
            assert_eq!(found.damage, 1, "seed {seed}, {lost} lost at {at}");
            for (id, stream) in &clean {
                let wanted = from_sync(&stream[before.get(id).map_or(0, Vec::len)..]);
                assert!(found.streams[id].ends_with(wanted), "seed {seed}, {lost} lost at {at}");
            }
        }
    }
}

#[test]
fn a_damaged_id_hides_no_sync_point() {
    let after = stream(1);
    // Data that is one bit from an unknown ID, padding, a flush, a trigger and the invalid ID.
    let made = [0x94, 0x00, 0xf6, 0xfa, 0xfe].map(|data| (data, 130, 0));
    let changed = (1..8).map(|bit| (0x70, 128, bit));
    for (data, at, bit) in made.into_iter().chain(changed) {
        let before = [&[0x70; 120][..], &[data; 9], &[0x70; 20]].concat();
        let mut buffer = frames::format(IDS[0], &[&before[..], &after].concat());
        buffer[at] ^= 1 << bit;
        let found = mended(&buffer, &IDS[..1]);
        assert_eq!(found.damage, 1, "{data:#x}, bit {bit}");
        assert!(found.streams[&Some(IDS[0])].ends_with(&after), "{data:#x}, bit {bit}");
    }
}
