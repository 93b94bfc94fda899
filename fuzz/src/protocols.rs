//! One source's stream. An input is a unit, a policy, the length of a piece, four bits to flip in
//! the unit's registers, and the stream.

use std::fmt::Write;

use cstrace_analysis::Totals;
use cstrace_decode::{
    BlockCache, Checks, Config, Decoder, Event, Input, Outcome, Packet, Parser, Policy, Recovery,
    Regions, Sink, Summary,
};

use crate::Target;
use crate::units::{Protocol, Unit};

pub struct Stream(Vec<Unit>);

type Events = Vec<(u64, Event)>;

/// Takes tallies, or else summaries.
#[derive(Debug, Default, PartialEq)]
struct Sums<const TALLIES: bool> {
    instructions: u64,
    taken_branches: u64,
    others: Events,
}

impl<const TALLIES: bool> Sink for Sums<TALLIES> {
    fn event(&mut self, offset: u64, event: Event) {
        match event {
            Event::Range(range) => self.summary(range.into()),
            _ => self.others.push((offset, event)),
        }
    }

    fn takes_summaries(&self) -> bool {
        true
    }

    fn takes_tallies(&self) -> bool {
        TALLIES
    }

    fn summary(&mut self, summary: Summary) {
        self.instructions += u64::from(summary.instructions);
        self.taken_branches += u64::from(summary.taken_branches);
    }
}

impl<const TALLIES: bool> Sums<TALLIES> {
    fn of(events: &Events) -> Self {
        let mut sums = Self::default();
        events.iter().for_each(|&(offset, event)| sums.event(offset, event));
        sums
    }
}

impl Stream {
    pub fn new(protocol: Protocol) -> Self {
        Self(Unit::all(protocol))
    }
}

impl Target for Stream {
    fn seeds(&self) -> Vec<Vec<u8>> {
        let seed = |(unit, at): (&Unit, u8)| {
            [&[at, (at % 4 / 3) << 5, at, 0, 0, 0, 0], &unit.stream[..]].concat()
        };
        self.0.iter().zip(0..).map(seed).collect()
    }

    fn run(&self, input: &[u8]) {
        let Some(([unit, choices, piece, flips @ ..], stream)) = input.split_first_chunk::<7>()
        else {
            return;
        };
        let unit = &self.0[usize::from(*unit) % self.0.len()];
        let Some(config) = unit.config(flips) else { return };
        let (has, piece) = (|bit: u8| choices >> bit & 1 != 0, usize::from(*piece) + 1);
        let policy = Policy {
            checks: if has(0) { Checks::NONE } else { Checks::ALL },
            recovery: if has(1) { Recovery::NextSyncPacket } else { Recovery::Earliest },
            report_with_p0: has(2),
            join_source_ranges: has(3),
        };
        let code =
            unit.core.dumps.iter().filter(|_| !has(5)).map(|dump| (dump.address, &dump.bytes[..]));
        let mut run = Run { config, policy, stream, cache: BlockCache::new(code.collect()) };

        // The first decode fills the cache, and so the others take the fast paths.
        let events: Events = run.decode(piece);
        assert_same(&run.decode::<Events>(usize::MAX), &events);
        assert_eq!(run.decode::<Sums<false>>(usize::MAX), Sums::of(&events));
        let mut sums = run.decode::<Sums<true>>(usize::MAX);
        for block in run.cache.take_tally().blocks {
            sums.instructions +=
                (block.passed + block.failed) * u64::from(block.range.instructions);
            sums.taken_branches += block.passed * u64::from(block.range.outcome == Outcome::Taken);
        }
        assert_eq!(sums, Sums::of(&events));
        let mut totals = Totals::default();
        events.iter().for_each(|&(offset, event)| totals.event(offset, event));
        assert_eq!(run.decode::<Totals>(usize::MAX), totals);

        if has(4) {
            let (packets, mut text) = (run.packets(usize::MAX), String::new());
            assert_same(&run.packets(piece), &packets);
            packets.iter().for_each(|(_, packet)| write!(text, "{packet}").unwrap());
            events.iter().for_each(|(_, event)| write!(text, "{event}").unwrap());
            assert!(run.config.last_sync_point(stream).is_none_or(|at| at < stream.len()));
        }
    }
}

struct Run<'a> {
    config: Config,
    policy: Policy,
    stream: &'a [u8],
    cache: BlockCache<Regions<'a>>,
}

impl Run<'_> {
    fn decode<S: Sink + Default>(&mut self, piece: usize) -> S {
        let (mut decoder, mut sink) = (Decoder::new(&self.config, self.policy), S::default());
        for piece in self.stream.chunks(piece) {
            assert_eq!(decoder.decode(piece, &mut self.cache, &mut sink), piece.len());
        }
        decoder.finish(&mut self.cache, &mut sink);
        sink
    }

    fn packets(&self, piece: usize) -> Vec<(u64, Packet)> {
        let (mut parser, mut packets) = (Parser::new(&self.config, self.policy.recovery), vec![]);
        let mut input = Input { bytes: &[], offset: 0 };
        for piece in self.stream.chunks(piece) {
            input.bytes = piece;
            packets.extend(std::iter::from_fn(|| parser.next(&mut input)));
        }
        packets.into_iter().chain(parser.finish()).map(|it| (it.offset, it.packet)).collect()
    }
}

/// Shows only where the two part.
#[track_caller]
pub fn assert_same<T: PartialEq + std::fmt::Debug>(a: &[T], b: &[T]) {
    let same = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    assert_eq!(a.get(same), b.get(same), "after {same}: {:?}", a.get(same.wrapping_sub(1)));
}
