//! One configuration, parser and decoder for whichever protocol a source speaks.
//!
//! A protocol is a module with a `Config`, a `Packet`, a `Parser` and a `Decoder` that have the
//! methods forwarded here. This file is the only place that lists them.

use std::fmt;

use crate::{BlockCache, Cause, Event, Input, Memory, Parsed, Policy, Recovery, Sink};

macro_rules! protocols {
    ($(#[$doc:meta] $name:ident in $module:ident,)*) => {
        /// A protocol, and what a trace unit's registers say about it.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum Config {
            $(#[$doc] $name(crate::$module::Config),)*
        }

        /// A packet of any protocol.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Packet {
            $(#[$doc] $name(crate::$module::Packet),)*
        }

        /// Turns bytes into [`Packet`]s. The packets do not depend on where the input is cut.
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[allow(clippy::large_enum_variant, reason = "there is one for each stream")]
        pub enum Parser {
            $(#[$doc] $name(crate::$module::Parser),)*
        }

        /// Turns one source's bytes into [`Event`]s. They do not depend on where the input is cut.
        ///
        /// A decoder is plain state. If two are equal, they give equal events from then on, which
        /// is how a decoder started in mid-stream is shown to agree with one that saw everything.
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[allow(clippy::large_enum_variant, reason = "there is one for each stream")]
        pub enum Decoder {
            $(#[$doc] $name(crate::$module::Decoder),)*
        }

        /// Evaluates `$body` with `$inner` bound to whichever protocol's value `$value` holds.
        macro_rules! forward {
            ($value:expr, $inner:ident => $body:expr) => {
                match $value {
                    $(Self::$name($inner) => $body,)*
                }
            };
        }

        $(impl From<crate::$module::Config> for Config {
            fn from(config: crate::$module::Config) -> Self {
                Self::$name(config)
            }
        })*

        $(impl From<crate::$module::Packet> for Packet {
            fn from(packet: crate::$module::Packet) -> Self {
                Self::$name(packet)
            }
        })*

        impl Parser {
            /// A parser that looks for its first sync point.
            pub fn new(config: &Config, recovery: Recovery) -> Self {
                match config {
                    $(Config::$name(config) => {
                        Self::$name(crate::$module::Parser::new(config, recovery))
                    })*
                }
            }
        }

        impl Decoder {
            /// A decoder at offset 0 that looks for its first sync point.
            pub fn new(config: &Config, policy: Policy) -> Self {
                match config {
                    $(Config::$name(config) => {
                        Self::$name(crate::$module::Decoder::new(config, policy))
                    })*
                }
            }
        }
    };
}

protocols! {
    /// ETMv4 or ETE.
    Etm4 in etm4,
    /// ETMv3 or PTM.
    Etm3 in etm3,
    /// STM.
    Stm in stm,
    /// ITM, with DWT.
    Itm in itm,
    /// A protocol that is decoded outside this crate.
    Custom in custom,
}

/// The bytes that every sync packet of each built-in protocol holds.
pub(crate) const SYNCS: [&[u8]; 4] =
    [&crate::etm4::ASYNC, &crate::etm3::ASYNC, crate::stm::ASYNC_BYTES, &crate::itm::SYNC];

impl Config {
    /// Whether it is an ETM, ETE or PTM.
    pub fn traces_instructions(&self) -> bool {
        matches!(self, Self::Etm4(_) | Self::Etm3(_))
    }

    /// What is set, in a few words each, for people to read.
    pub fn settings(&self) -> Vec<String> {
        forward!(self, config => config.settings())
    }

    /// Where the last sync point in `bytes` starts: a place from which a new decoder is likely
    /// to reach the state of one that saw everything.
    pub fn last_sync_point(&self, bytes: &[u8]) -> Option<usize> {
        forward!(self, config => config.last_sync_point(bytes))
    }
}

/// The protocol and its version, such as `ETMv4.2`.
impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        forward!(self, config => config.fmt(f))
    }
}

/// One line for people to read.
impl fmt::Display for Packet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        forward!(self, packet => packet.fmt(f))
    }
}

impl Parser {
    /// Takes the next packet from `input`. `None` once all of it is used.
    pub fn next(&mut self, input: &mut Input<'_>) -> Option<Parsed> {
        forward!(self, parser => parser.next(input).map(|parsed| parsed.map(Packet::from)))
    }

    /// Ends the stream, and reports what was left over. The parser is then as new.
    pub fn finish(&mut self) -> Option<Parsed> {
        forward!(self, parser => parser.finish().map(|parsed| parsed.map(Packet::from)))
    }
}

impl Decoder {
    /// Sets the offset of the next byte, which events are numbered by.
    pub fn set_offset(&mut self, offset: u64) {
        forward!(self, decoder => decoder.set_offset(offset));
    }

    /// Decodes the next piece of the stream, and returns how many bytes it used.
    ///
    /// That is all of them unless [`Sink::is_full`] says stop. In that case make room and call
    /// again with the rest, even if the rest is empty.
    pub fn decode<S: Sink>(
        &mut self,
        bytes: &[u8],
        cache: &mut BlockCache<dyn Memory + '_>,
        sink: &mut S,
    ) -> usize {
        forward!(self, decoder => decoder.decode(bytes, cache, sink))
    }

    /// Reports that trace is missing here. Decoding resumes at the next sync point.
    pub fn lose(
        &mut self,
        cause: Cause,
        cache: &mut BlockCache<dyn Memory + '_>,
        sink: &mut dyn Sink,
    ) {
        forward!(self, decoder => decoder.lose(cause, cache, sink));
    }

    /// Reports an event from outside the stream, such as a trigger, at the current offset.
    pub fn insert(
        &mut self,
        event: Event,
        cache: &mut BlockCache<dyn Memory + '_>,
        sink: &mut dyn Sink,
    ) {
        forward!(self, decoder => decoder.insert(event, cache, sink));
    }

    /// Ends the stream with [`Event::TraceEnd`]. The decoder can then take another.
    pub fn finish(&mut self, cache: &mut BlockCache<dyn Memory + '_>, sink: &mut dyn Sink) {
        forward!(self, decoder => decoder.finish(cache, sink));
    }
}
