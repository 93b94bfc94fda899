//! One source's packets and events, as OpenCSD would report them.
//!
//! Packets come from the engine's parser. Each protocol has a translator for its elements.

mod etm3;
mod etm4;
mod messages;

use cstrace_decode::etm4::Damage;
use cstrace_decode::{
    BlockCache, Checks, Config, ImageId, Input, Memory, Parsed, Parser, Policy, Range, Recovery,
};

use crate::element::{Element, Unsync};
use crate::packet;

/// OpenCSD makes a packet of every so many bytes that it skips.
const SEARCH_PACKET: usize = 8;

/// The code that a [`Channel`] reads.
pub type Cache<'a> = BlockCache<dyn Memory + 'a>;

/// The engine's settings under which it keeps OpenCSD's contract.
pub fn policy(checks: Checks, split_source_ranges: bool) -> Policy {
    Policy {
        checks,
        recovery: Recovery::NextSyncPacket,
        report_with_p0: true,
        join_source_ranges: !split_source_ranges,
    }
}

/// Takes what a [`Channel`] finds.
pub trait Listener {
    /// Takes a packet, before its elements.
    fn packet(&mut self, parsed: &Parsed);

    /// Takes an element, and the cycle count that ETMv3 and PTM can attach to any.
    fn counted_element(&mut self, offset: u64, element: Element, cycles: Option<u32>);

    /// Takes an element with no cycle count.
    fn element(&mut self, offset: u64, element: Element) {
        self.counted_element(offset, element, None);
    }

    /// Takes the commonest element: a range that ends at a waypoint.
    fn range(&mut self, offset: u64, range: &Range) {
        self.element(offset, Element::Range(*range, true));
    }

    /// As [`Self::range`], when it is known to be waiting.
    fn range_ahead(&mut self, offset: u64, range: &Range) {
        self.range(offset, range);
    }

    /// Whether it must see the commonest packets too, which is much slower.
    fn wants_every_packet(&self) -> bool;

    /// Whether a failed check takes back the ranges of the same packet, as in OpenCSD. That rules
    /// out the fast path.
    fn takes_back(&self) -> bool {
        false
    }

    /// Whether the channel should return. A few more elements can still come, but no code is
    /// read for those after a context.
    fn is_waiting(&self) -> bool;

    /// Whether the fast path, which only repeats code that is trusted, may go on while it waits.
    fn has_room_ahead(&self) -> bool {
        false
    }

    /// As [`Sink::trusts`](cstrace_decode::Sink::trusts).
    fn trusts(&self, image: Option<ImageId>) -> bool {
        let _ = image;
        true
    }
}

/// Turns the packets of one protocol into elements.
trait Translate: Send {
    fn packet(&mut self, parsed: &Parsed, cache: &mut Cache<'_>, to: &mut dyn Listener);

    /// Takes the loss of sync that the next packet would report.
    fn take_unsync(&mut self) -> Option<Unsync>;

    /// Goes on with a packet that a waiting listener interrupted.
    fn resume(&mut self, _: &mut Cache<'_>, _: &mut dyn Listener) {}

    /// Ends the stream, with whatever the parser had left over.
    fn finish(&mut self, last: Option<&Parsed>, cache: &mut Cache<'_>, to: &mut dyn Listener);
}

enum Elements {
    None,
    Etm4(Box<etm4::Elements>),
    Other(Box<dyn Translate>),
}

impl Elements {
    fn translator(&mut self) -> Option<&mut dyn Translate> {
        match self {
            Self::None => None,
            Self::Etm4(elements) => Some(&mut **elements),
            Self::Other(elements) => Some(&mut **elements),
        }
    }
}

/// The counts of `ocsd_decode_stats_t` that belong to one source.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct ChannelStats {
    /// All its bytes.
    pub total: u64,
    /// Those that the search for a sync point skipped.
    pub unsynced: u64,
    /// Packets with a bad header.
    pub bad_headers: u32,
    /// Packets with a bad payload.
    pub bad_sequences: u32,
}

/// The decoder of one source.
pub struct Channel {
    /// The counts since they were last cleared.
    pub stats: ChannelStats,
    config: Config,
    policy: Option<Policy>,
    parser: Parser,
    elements: Elements,
    /// Until the first packet: the offset of the first byte, and how many have come.
    search: Option<(u64, usize)>,
}

impl Channel {
    /// Without a `policy` it gives only packets. `why` is the reason for its first lack of sync.
    pub fn new(config: &Config, policy: Option<Policy>, why: Unsync) -> Self {
        fn simple(meaning: impl messages::Meaning + 'static, why: Unsync) -> Elements {
            Elements::Other(Box::new(messages::Elements::new(meaning, why)))
        }
        let elements = policy.map_or(Elements::None, |policy| match config {
            Config::Etm3(config) => {
                Elements::Other(Box::new(etm3::Elements::new(config, policy, why)))
            }
            Config::Etm4(config) => {
                Elements::Etm4(Box::new(etm4::Elements::new(config, policy, why)))
            }
            Config::Stm(_) => simple(messages::Stm::default(), why),
            Config::Itm(config) => simple(messages::Itm::new(config), why),
            Config::Custom(_) => simple(messages::Custom, why),
        });
        let parser = Parser::new(config, Recovery::NextSyncPacket);
        let (stats, search) = (ChannelStats::default(), Some((0, 0)));
        Self { stats, config: config.clone(), policy, parser, elements, search }
    }

    /// What it decodes.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Takes `input` until it ends or `to` waits. After a wait, call again even with none left.
    pub fn push<L: Listener>(&mut self, input: &mut Input<'_>, cache: &mut Cache<'_>, to: &mut L) {
        let (offered, skims) = (*input, !to.wants_every_packet());
        self.elements.translator().into_iter().for_each(|elements| elements.resume(cache, to));
        loop {
            if let (true, Elements::Etm4(elements), Parser::Etm4(parser)) =
                (skims, &mut self.elements, &mut self.parser)
            {
                elements.skim(parser, input, cache, to);
            }
            if to.is_waiting() {
                break;
            }
            let Some(parsed) = self.parser.next(input) else { break };
            self.report(&parsed, to);
            if let Some(elements) = self.elements.translator() {
                elements.packet(&parsed, cache, to);
            }
        }
        self.stats.total += (offered.bytes.len() - input.bytes.len()) as u64;
        if input.bytes.is_empty() {
            self.note_search(offered, to);
        }
    }

    /// Reports the lack of sync as early as OpenCSD does, without waiting for the search to end.
    fn note_search(&mut self, skipped: Input<'_>, to: &mut dyn Listener) {
        let Some((first, len)) = &mut self.search else { return };
        *first = if *len == 0 { skipped.offset } else { *first };
        *len = len.saturating_add(skipped.bytes.len());
        if *len >= SEARCH_PACKET
            && let Some(why) = self.elements.translator().and_then(Translate::take_unsync)
        {
            to.element(*first, Element::NoSync(why));
        }
    }

    /// Ends the stream. The next byte starts another.
    pub fn finish(&mut self, cache: &mut Cache<'_>, to: &mut dyn Listener) {
        let last = self.parser.finish();
        last.iter().for_each(|parsed| self.report(parsed, to));
        if let Some(elements) = self.elements.translator() {
            elements.finish(last.as_ref(), cache, to);
        }
        self.reset();
    }

    /// Starts afresh, as after a barrier in the frames.
    pub fn reset(&mut self) {
        *self = Self { stats: self.stats, ..Self::new(&self.config, self.policy, Unsync::Reset) };
    }

    fn report(&mut self, parsed: &Parsed, to: &mut dyn Listener) {
        self.search = None;
        self.stats.unsynced += packet::skipped(&parsed.packet);
        if let Some(damage) = packet::fault(&parsed.packet) {
            let count = match damage {
                Damage::BadPayload => &mut self.stats.bad_sequences,
                _ => &mut self.stats.bad_headers,
            };
            *count = count.saturating_add(1);
        }
        to.packet(parsed);
    }
}
