//! Cuts an ETMv4 or ETE stream into packets.

use super::grammar::{self, History};
use super::{Config, Input, Packet};
use crate::aligned::Reader;

/// The A-sync packet, which no other sequence of packets contains.
pub const ASYNC: [u8; 12] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80];

/// Trace Info.
const AFTER_ASYNC: u8 = 0x01;
const IGNORE: u8 = 0x70;

crate::aligned::parser!();

impl Parser {
    /// Passes over some of the Atom and plain Address packets that come next. It is many times
    /// faster than [`Self::next`], for callers that look for other packets.
    pub fn skip_path(&mut self, input: &mut Input<'_>) {
        let Some((_, history)) = self.0.at_header() else { return };
        while let Some(window) = crate::parse::window(input.bytes, 0) {
            let mut reader = Reader::new(window);
            if let Some(pc) = history.address_packet(&mut reader) {
                history.remember(pc);
            } else if grammar::atoms(window[0]).is_none() {
                break;
            }
            input.advance(reader.len);
        }
    }
}
