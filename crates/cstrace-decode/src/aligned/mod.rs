//! Cuts an ETM or PTM stream into packets: finds A-syncs, and joins packets that lie across pieces.

mod reader;

use std::fmt;

pub(crate) use reader::Reader;

use crate::parse::{Partial, Window};
use crate::{Cause, Input, Parsed, Recovery, scan};

/// More zeros than this before an A-sync may have replaced trace. Containers pad with fewer.
pub(crate) const MOST_PADDING: u64 = 16;

/// What is wrong with some bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damage {
    /// No packet has this header.
    ReservedHeader,
    /// This trace unit, as configured, has no packet with this header.
    DisabledHeader,
    /// The payload does not fit the header.
    BadPayload,
    /// The stream ends inside the packet.
    CutShort,
}

impl Damage {
    /// The cause of the gap that it leaves.
    pub(crate) fn cause(self) -> Cause {
        if self == Self::CutShort { Cause::CutShort } else { Cause::BadPacket }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ReservedHeader => f.write_str("reserved header"),
            Self::DisabledHeader => f.write_str("header that this configuration cannot emit"),
            Self::BadPayload => f.write_str("malformed packet"),
            Self::CutShort => f.write_str("packet cut short"),
        }
    }
}

/// The packets of a protocol. A value is the state that compresses them.
pub(crate) trait Grammar: Copy + Default {
    type Config: Copy;
    type Packet: Copy;

    /// The A-sync packet: zeros, then 0x80.
    const ASYNC: &'static [u8];
    /// The header of the packet that usually follows an A-sync.
    const AFTER_ASYNC: u8;
    /// The Ignore packet.
    const IGNORE: u8;

    /// The packet at the start of `window`, and its length.
    fn parse(&mut self, config: &Self::Config, window: &Window) -> (Self::Packet, usize);
    fn found_async() -> Self::Packet;
    fn unsynchronised(bytes: u64, padding: bool) -> Self::Packet;
    fn cut_short() -> Self::Packet;
    fn is_damaged(packet: &Self::Packet) -> bool;
}

/// Writes ` label value` if there is a value.
pub(crate) fn optional(
    f: &mut fmt::Formatter<'_>,
    label: &str,
    value: Option<impl fmt::Display>,
) -> fmt::Result {
    value.map_or(Ok(()), |value| write!(f, " {label} {value}"))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Searching(Search),
    /// The search has passed an A-sync at this offset, which is yet to be reported.
    Found(u64),
    /// An A-sync at this offset was too short: a damaged packet may have swallowed its start.
    Doubtful(u64),
    Aligned,
    /// The input ended inside a packet.
    Partial(Partial),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Search {
    start: Option<u64>,
    skipped: u64,
    /// How many of the last bytes skipped were zero.
    zeros: u64,
    saw_trace: bool,
}

/// How many zeros an A-sync starts with.
fn zeros<G: Grammar>() -> u64 {
    G::ASYNC.len() as u64 - 1
}

impl Search {
    /// Skips through the next A-sync, or else all of `input`. Returns whether it found one.
    fn run<G: Grammar>(&mut self, input: &mut Input<'_>) -> bool {
        let bytes = input.bytes;
        let leading = scan::leading(bytes, 0);
        let last = match bytes.get(leading) {
            Some(0x80) if self.zeros + leading as u64 >= zeros::<G>() => Some(leading),
            _ => scan::first_sync(bytes, G::ASYNC).map(|start| start + G::ASYNC.len() - 1),
        };
        let skipped = &bytes[..last.unwrap_or(bytes.len())];
        let trailing = scan::trailing(skipped, 0);
        self.zeros = trailing as u64 + if trailing == skipped.len() { self.zeros } else { 0 };
        self.start.get_or_insert(input.offset);
        self.skipped += skipped.len() as u64;
        self.saw_trace =
            self.saw_trace || skipped[leading..].iter().any(|&byte| byte != 0 && byte != G::IGNORE);
        input.advance(skipped.len() + usize::from(last.is_some()));
        last.is_some()
    }

    fn report<G: Grammar>(&self, bytes: u64) -> Parsed<G::Packet> {
        let packet = G::unsynchronised(bytes, !self.saw_trace);
        Parsed::new(packet, self.start.unwrap_or_default(), &[])
    }
}

/// Turns bytes into packets. The packets do not depend on where the input is cut.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Aligner<G: Grammar> {
    config: G::Config,
    recovery: Recovery,
    state: State,
    history: G,
}

impl<G: Grammar> Aligner<G> {
    /// A parser that looks for its first A-sync.
    pub fn new(config: &G::Config, recovery: Recovery) -> Self {
        let state = State::Searching(Search::default());
        Self { config: *config, recovery, state, history: G::default() }
    }

    /// Takes the next packet from `input`. `None` once all of it is used.
    pub fn next(&mut self, input: &mut Input<'_>) -> Option<Parsed<G::Packet>> {
        loop {
            if let State::Found(offset) = self.state {
                self.state = State::Aligned;
                return Some(Parsed::new(G::found_async(), offset, G::ASYNC));
            }
            let &first = input.bytes.first()?;
            match &mut self.state {
                State::Searching(search) => {
                    if search.run::<G>(input) {
                        let search = *search;
                        self.state =
                            State::Found(input.offset.saturating_sub(G::ASYNC.len() as u64));
                        if search.skipped > zeros::<G>() {
                            return Some(search.report::<G>(search.skipped - zeros::<G>()));
                        }
                    }
                }
                State::Doubtful(offset) if first == G::AFTER_ASYNC => {
                    self.state = State::Found(*offset);
                }
                State::Doubtful(_) => self.state = State::Searching(Search::default()),
                _ => {
                    if let Some(parsed) = self.read(input).filter(|parsed| self.admit(parsed)) {
                        return Some(parsed);
                    }
                }
            }
        }
    }

    /// Ends the stream, and reports what was left over. The parser is then as new.
    pub fn finish(&mut self) -> Option<Parsed<G::Packet>> {
        match std::mem::replace(self, Self::new(&self.config, self.recovery)).state {
            State::Searching(search) if search.saw_trace => {
                Some(search.report::<G>(search.skipped))
            }
            State::Partial(partial) => partial.cut_short(G::cut_short()),
            _ => None,
        }
    }

    /// The compression state, if the next byte is a header.
    #[inline]
    pub fn at_header(&mut self) -> Option<(&G::Config, &mut G)> {
        matches!(self.state, State::Aligned).then_some((&self.config, &mut self.history))
    }

    fn read(&mut self, input: &mut Input<'_>) -> Option<Parsed<G::Packet>> {
        if let (State::Aligned, Some(window)) = (&self.state, input.bytes.first_chunk()) {
            let (packet, len) = self.history.parse(&self.config, window);
            let parsed = Parsed { packet, offset: input.offset, window: *window, len };
            input.advance(len);
            return Some(parsed);
        }
        let mut partial = match self.state {
            State::Partial(partial) => partial,
            _ => Partial::default(),
        };
        let mut history = self.history;
        let parsed = partial.read(input, |window| {
            let (packet, len) = history.parse(&self.config, window);
            (packet, len, false)
        });
        match parsed {
            Some(_) => (self.state, self.history) = (State::Aligned, history),
            None => self.state = State::Partial(partial),
        }
        parsed
    }

    /// Starts a search if `parsed` is damaged. Returns whether to report it.
    fn admit(&mut self, parsed: &Parsed<G::Packet>) -> bool {
        if !G::is_damaged(&parsed.packet) || self.recovery != Recovery::Earliest {
            return true;
        }
        self.history = G::default();
        let zeros = scan::trailing(parsed.bytes(), 0) as u64;
        let is_padding = zeros == parsed.len as u64;
        self.state = match parsed.bytes() {
            [0, 0x80] | [0, 0, .., 0x80] => State::Doubtful(parsed.offset),
            _ if is_padding => {
                let start = Some(parsed.offset);
                State::Searching(Search { start, skipped: zeros, zeros, saw_trace: false })
            }
            _ => State::Searching(Search { zeros, ..Search::default() }),
        };
        !is_padding
    }
}

/// Declares a protocol's public `Parser` and `Parsed`, for its `Config`, `Packet` and `History`.
macro_rules! parser {
    () => {
        /// A packet and where it came from.
        pub type Parsed = crate::Parsed<Packet>;

        /// Turns bytes into [`Packet`]s. The packets do not depend on where the input is cut.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct Parser(pub(super) crate::aligned::Aligner<History>);

        impl Parser {
            /// A parser that looks for its first A-sync.
            pub fn new(config: &Config, recovery: crate::Recovery) -> Self {
                Self(crate::aligned::Aligner::new(config, recovery))
            }

            /// Takes the next packet from `input`. `None` once all of it is used.
            pub fn next(&mut self, input: &mut crate::Input<'_>) -> Option<Parsed> {
                self.0.next(input)
            }

            /// Ends the stream, and reports what was left over. The parser is then as new.
            pub fn finish(&mut self) -> Option<Parsed> {
                self.0.finish()
            }
        }

        impl crate::aligned::Grammar for History {
            type Config = Config;
            type Packet = Packet;

            const ASYNC: &'static [u8] = &ASYNC;
            const AFTER_ASYNC: u8 = AFTER_ASYNC;
            const IGNORE: u8 = IGNORE;

            #[inline]
            fn parse(&mut self, config: &Config, window: &crate::parse::Window) -> (Packet, usize) {
                self.packet(config, window)
            }

            fn found_async() -> Packet {
                Packet::Async
            }

            fn unsynchronised(bytes: u64, padding: bool) -> Packet {
                Packet::Unsynchronised { bytes, padding }
            }

            fn cut_short() -> Packet {
                Packet::Damaged(crate::aligned::Damage::CutShort)
            }

            fn is_damaged(packet: &Packet) -> bool {
                matches!(packet, Packet::Damaged(_))
            }
        }
    };
}
pub(crate) use parser;
