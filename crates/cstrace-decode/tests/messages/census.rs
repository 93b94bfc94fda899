//! A sink that takes totals gets the same totals, and leaves the decoder in the same state.

use cstrace_decode::{
    BlockCache, Census, Config, Decoder, Event, HandlerStep, Policy, Recovery, Regions, Sink, itm,
    stm,
};
use cstrace_encode as encode;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::{CODE, cases};

#[derive(Default)]
struct Totals {
    takes_totals: bool,
    counts: [u32; 6],
    /// How many of them a census gave.
    counted: u32,
    others: Vec<(u64, Event)>,
}

impl Sink for Totals {
    fn event(&mut self, offset: u64, event: Event) {
        self.counts[match event {
            Event::Message(_) => 0,
            Event::Timestamp { .. } | Event::LocalTimestamp { .. } => 1,
            Event::Sample(_) => 2,
            Event::Handler { step: HandlerStep::Entered, .. } => 3,
            Event::Handler { .. } => return,
            Event::Watchpoint(_) => 4,
            Event::CounterWrap(_) => 5,
            _ => return self.others.push((offset, event)),
        }] += 1;
    }

    fn takes_totals(&self) -> bool {
        self.takes_totals
    }

    fn census(&mut self, census: Census) {
        let Census { messages, timestamps, samples, .. } = census;
        let Census { handler_entries, watchpoints, counter_wraps, .. } = census;
        let more = [messages, timestamps, samples, handler_entries, watchpoints, counter_wraps];
        self.counts = std::array::from_fn(|kind| self.counts[kind] + more[kind]);
        self.counted += more.iter().sum::<u32>();
    }
}

/// Returns the share of the events that came in a census.
fn compare(config: impl Into<Config>, policy: Policy, bytes: &[u8], piece: usize) -> f64 {
    let (config, mut cache) = (config.into(), BlockCache::new(Regions::default()));
    let mut both = [false, true].map(|takes_totals| {
        (Decoder::new(&config, policy), Totals { takes_totals, ..Totals::default() })
    });
    for piece in bytes.chunks(piece) {
        for (decoder, sink) in &mut both {
            assert_eq!(decoder.decode(piece, &mut cache, sink), piece.len());
        }
        let [(slow, each), (fast, totals)] = &both;
        assert_eq!((fast, totals.counts, &totals.others), (slow, each.counts, &each.others));
    }
    let [_, (_, totals)] = both;
    f64::from(totals.counted) / f64::from(totals.counts.iter().sum::<u32>())
}

fn check(
    config: impl Into<Config> + Copy,
    mut stream: Vec<u8>,
    damage: &[(Index, u8)],
    piece: usize,
) {
    assert!(compare(config, Policy::default(), &stream, usize::MAX >> 1) > 0.8);
    compare(config, Policy::default(), &stream, piece);
    damage.iter().for_each(|(at, byte)| *at.get_mut(&mut stream) = *byte);
    for recovery in [Recovery::Earliest, Recovery::NextSyncPacket] {
        compare(config, Policy { recovery, ..Policy::default() }, &stream, 20 * piece);
    }
}

proptest! {
    #![proptest_config(cases(100))]

    #[test]
    fn stm_packets_are_counted_as_they_are_interpreted(
        seed: u64,
        gray: bool,
        sync_period in 50..5000usize,
        damage in prop::collection::vec(any::<(Index, u8)>(), 1..20),
        piece in 1100..1300usize,
    ) {
        let (options, items) = (encode::stm::Options { gray, sync_period }, encode::stm::random(seed, 4000));
        check(stm::Config, encode::stm::encode(&options, &items, Some(seed)), &damage, piece);
    }

    #[test]
    fn itm_packets_are_counted_as_they_are_interpreted(
        seed: u64,
        sync_period in 50..5000usize,
        damage in prop::collection::vec(any::<(Index, u8)>(), 1..20),
        piece in 1100..1300usize,
    ) {
        let stream = encode::itm::encode(&encode::itm::random(seed, 6000, CODE), Some(sync_period));
        check(itm::Config::default(), stream, &damage, piece);
    }

    /// The encoder has only the usual forms of a match, in their usual order.
    #[test]
    fn comparators_are_counted_in_any_order(
        packets in prop::collection::vec((8..24u8, 1..4u8, 0..3u8), 600..900),
    ) {
        let stream = packets.into_iter().flat_map(|(source, size, value)| {
            [source << 3 | 4 | size, value, 0, 0, 0].into_iter().take(1 + (1 << (size - 1)))
        });
        let config = itm::Config { tcr: 0, starts_aligned: true };
        prop_assert!(compare(config, Policy::default(), &Vec::from_iter(stream), 1 << 20) > 0.2);
    }
}

#[test]
fn headers_of_every_kind_are_counted_as_they_are_interpreted() {
    let stm_sync = encode::stm::Writer::new(false, None).sync().finish();
    // Each is padded with packets that no payload can swallow all of.
    let stream = |start: &[u8], pair: u16, padding: u8| {
        let mut stream = [start, &pair.to_le_bytes()].concat();
        stream.resize(1200, padding);
        stream
    };
    let aligned = itm::Config { tcr: 0, starts_aligned: true };
    for pair in (0..=u16::MAX).step_by(13) {
        compare(aligned, Policy::default(), &stream(&[], pair, 0x10), 1200);
        compare(stm::Config, Policy::default(), &stream(&stm_sync, pair, 0x0c), 1200);
    }
}
