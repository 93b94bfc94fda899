//! Frames that lack bytes, or have a damaged ID.

use std::collections::BTreeMap;
use std::ops::Range;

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
    however_cut(deformatter.ending_with(buffer), buffer)
}

fn however_cut(deformatter: Deformatter, buffer: &[u8]) -> Found {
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

/// Drops 1 to 15 bytes from frames of one or two sources. `mend` takes the clean frames and the
/// place of those bytes.
fn assert_first_sync_point_is_kept(mend: impl Fn(&[u8], Range<usize>) -> Found) {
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
            let at = lost * 7919 % (buffer.len() / 2);
            // Nothing can say whose bytes follow a change of ID that is gone.
            if seed % 2 == 1 && buffer[at..at + lost].iter().any(|it| IDS.contains(&(it >> 1))) {
                continue;
            }
            let before = plain(&buffer[..(at + lost).next_multiple_of(16)]).streams;
            let found = mend(&buffer, at..at + lost);
            assert_eq!(found.damage, 1, "seed {seed}, {lost} lost at {at}");
            for (id, stream) in &clean {
                let wanted = from_sync(&stream[before.get(id).map_or(0, Vec::len)..]);
                assert!(found.streams[id].ends_with(wanted), "seed {seed}, {lost} lost at {at}");
            }
        }
    }
}

fn without(buffer: &[u8], gone: Range<usize>) -> Vec<u8> {
    [&buffer[..gone.start], &buffer[gone.end..]].concat()
}

#[test]
fn the_first_sync_point_after_missing_bytes_is_kept() {
    assert_first_sync_point_is_kept(|buffer, gone| mended(&without(buffer, gone), &IDS));
}

#[test]
fn it_is_kept_if_the_buffer_still_ends_with_a_whole_frame() {
    assert_first_sync_point_is_kept(|buffer, gone| {
        let start_of_next = &buffer[..gone.len()];
        mended(&[&without(buffer, gone), start_of_next].concat(), &IDS)
    });
}

#[test]
fn it_is_kept_in_frames_from_a_port() {
    for (period, framing) in [(5, Framing::Port), (60, Framing::Dstream), (600, Framing::Port)] {
        assert_first_sync_point_is_kept(|buffer, gone| {
            let mut last = usize::MAX;
            let hsync = |at| std::mem::replace(&mut last, at) != at && at % 37 == 0;
            let mut port = frames::trace_port(buffer, period, hsync);
            let on_port = |at: usize| at + 4 * (at / 16 / period + 1) + 2 * (at / 2 / 37 + 1);
            port.drain(on_port(gone.start)..=on_port(gone.end - 1));
            // It idles until the probe's block is full.
            port.extend([0xff, 0xff, 0xff, 0x7f].repeat(128));
            port.truncate(port.len() / 504 * 504);
            let port = if framing == Framing::Dstream { frames::dstream(&port) } else { port };
            however_cut(Deformatter::mending_port(framing, IDS), &port)
        });
    }
}

#[test]
fn whole_frames_from_a_port_pass_as_they_are() {
    let streams = [stream(0), stream(1)];
    let buffer = frames::interleave(0, &[(IDS[0], &streams[0][..]), (IDS[1], &streams[1][..])]);
    for period in [1, 64, usize::MAX] {
        let mut last = usize::MAX;
        let hsync = |at| std::mem::replace(&mut last, at) != at && at % 11 == 0;
        let port = &frames::trace_port(&buffer, period, hsync)[period % 2..];
        let found = however_cut(Deformatter::mending_port(Framing::Port, IDS), port);
        assert!(found == split(Deformatter::new(Framing::Port), port, usize::MAX), "{period}");
    }
}

#[test]
fn an_invalid_id_on_a_port_hides_no_sync_point() {
    let after = stream(1);
    let mut buffer = frames::format(IDS[0], &[&[0xfe; 40][..], &after].concat());
    buffer[20] ^= 1;
    let port = frames::trace_port(&buffer, 64, |_| false);
    let found = however_cut(Deformatter::mending_port(Framing::Port, IDS), &port);
    assert_eq!(found.damage, 1);
    assert!(found.streams[&Some(IDS[0])].ends_with(&after));
}

#[test]
fn data_beside_a_slip_is_not_taken_for_an_idle_source() {
    let (before, after) = (stream(2), stream(1));
    let like_an_id = [[0x70, IDS[1] << 1 | 1]; 4];
    for padding in 0..4 {
        let start = [&before[..2000 + padding], like_an_id.as_flattened()].concat();
        let buffer = frames::format(IDS[0], &[&start[..], &[0x70; 24], &after].concat());
        let at = frames::format(IDS[0], &before[..2000]).len() - 16;
        let found = mended(&without(&buffer, at..at + 1), &IDS);
        assert!(found.streams[&Some(IDS[0])].ends_with(&after), "{padding}");
    }
}

#[test]
fn bytes_whose_id_is_gone_go_to_no_source() {
    let streams = [stream(2), stream(1)];
    let mut formatter = Formatter::new();
    let turns = streams[0].chunks(30).zip(streams[1].chunks(30));
    for (turn, (first, second)) in turns.enumerate() {
        formatter.push(IDS[0], first);
        if turn == 40 {
            formatter.push(IDS[1], &[[0x70; 30].as_slice(), b"orphan"].concat());
        } else {
            formatter.push(IDS[1], second);
        }
    }
    let buffer = formatter.finish();
    let is_id = |at: &usize| at.is_multiple_of(2) && buffer[*at] == IDS[1] << 1 | 1;
    let at = (0..buffer.len()).filter(is_id).nth(40).unwrap();
    for lost in 1..8 {
        let found = mended(&without(&buffer, at..at + lost), &IDS);
        let has_orphan = |bytes: &Vec<u8>| bytes.windows(6).any(|it| it == b"orphan");
        let owners = found.streams.iter().filter(|(_, bytes)| has_orphan(bytes));
        assert_eq!(Vec::from_iter(owners.map(|(&id, _)| id)), [None], "{lost} lost");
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

#[test]
fn an_id_one_bit_from_an_idle_source_is_not_given_to_it() {
    let after = stream(1);
    let before = [&[0x70; 120][..], &[(IDS[1] ^ 4) << 1; 9], &[0x70; 20]].concat();
    let mut buffer = frames::format(IDS[0], &[&before[..], &after].concat());
    buffer[130] ^= 1;
    assert!(mended(&buffer, &IDS).streams[&Some(IDS[0])].ends_with(&after));
}
