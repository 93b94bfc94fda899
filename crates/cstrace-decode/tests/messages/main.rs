//! STM, ITM, custom protocols, and frames without sync.

mod census;
mod itm;
mod stm;
mod unsynced;

use cstrace_decode::{
    BlockCache, Cause, Config, Decoder, Event, Input, Packet, Parser, Policy, Recovery, Regions,
    Sink,
};
use proptest::prelude::*;

/// The one image, whose ID is 0.
const CODE: std::ops::Range<u32> = 0x0800_0000..0x0800_1000;

fn cases(cases: u32) -> ProptestConfig {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// Is full after each event.
#[derive(Default)]
struct Impatient(Vec<(u64, Event)>, bool);

impl Sink for Impatient {
    fn event(&mut self, offset: u64, event: Event) {
        self.0.push((offset, event));
        self.1 = true;
    }

    fn is_full(&self) -> bool {
        self.1
    }
}

fn packets(config: &Config, bytes: &[u8], piece: usize) -> Vec<(u64, Packet)> {
    let (mut parser, mut packets) = (Parser::new(config, Recovery::Earliest), Vec::new());
    for (bytes, offset) in bytes.chunks(piece).zip((0..).step_by(piece)) {
        let mut input = Input { bytes, offset };
        packets.extend(std::iter::from_fn(|| parser.next(&mut input)));
    }
    packets.into_iter().chain(parser.finish()).map(|it| (it.offset, it.packet)).collect()
}

/// The events of `bytes`, less the last. They and the packets must not depend on any cut.
fn decode(config: impl Into<Config>, bytes: &[u8]) -> Vec<Event> {
    let (config, code) = (config.into(), [0; 0x1000]);
    let mut cache = BlockCache::new(Regions::from_iter([(CODE.start.into(), &code[..])]));
    let [whole, cut @ ..] = [usize::MAX >> 1, 1, 7, 45].map(|piece| {
        let (mut decoder, mut sink) =
            (Decoder::new(&config, Policy::default()), Impatient::default());
        for mut rest in bytes.chunks(piece) {
            if piece < 45 {
                assert_eq!(decoder.decode(rest, &mut cache, &mut sink.0), rest.len());
            }
            while piece >= 45 && (std::mem::take(&mut sink.1) || !rest.is_empty()) {
                rest = &rest[decoder.decode(rest, &mut cache, &mut sink)..];
            }
        }
        decoder.finish(&mut cache, &mut sink);
        (sink.0, packets(&config, bytes, piece))
    });
    cut.iter().for_each(|cut| assert_eq!(*cut, whole));
    let mut events: Vec<_> = whole.0.into_iter().map(|(_, event)| event).collect();
    assert_eq!(events.pop(), Some(Event::TraceEnd));
    events
}

fn overflow() -> [Event; 2] {
    let gap = Cause::Overflow.into();
    [Event::Gap(gap), Event::GapEnd { gap, bytes: 0 }]
}

/// The text of each event but the ends of gaps.
fn lines(events: &[Event]) -> Vec<String> {
    events.iter().filter(|it| !matches!(it, Event::GapEnd { .. })).map(Event::to_string).collect()
}

proptest! {
    #![proptest_config(cases(300))]

    #[test]
    fn any_bytes_decode_alike_however_cut(
        parts in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..60), 0..6),
    ) {
        let stm_sync = cstrace_encode::stm::Writer::new(false, None).sync().finish();
        decode(cstrace_decode::stm::Config, &parts.join(&stm_sync[..]));
        decode(cstrace_decode::itm::Config::default(), &parts.join(&cstrace_decode::itm::SYNC[..]));
    }
}
