//! The fast paths that give the queue many packets at a time.

use super::grammar::{self, History};
use super::speculation::{Owners, Speculation, Tail};
use super::{Input, Interpreter, Packet, Parser};
use crate::Pc;
use crate::aligned::Reader;
use crate::parse::{Window, window};

impl Interpreter {
    /// Takes a batch of sound packets. Returns whether there was one. If there is a place for
    /// `targets`, atoms wait in the queue too, and plain addresses are also put there.
    pub(super) fn gather(
        &mut self,
        parser: &mut Parser,
        input: &mut Input<'_>,
        mut targets: Option<&mut Vec<Pc>>,
    ) -> bool {
        let Some((config, history)) = parser.0.at_header() else { return false };
        let (start, (mut room, wants_atoms)) = (input.offset, self.appetite());
        let wants_atoms = wants_atoms || targets.is_some();
        let mut owners = None;
        while room != 0 {
            if wants_atoms && let Some(speculation) = self.tail_end() {
                let (owners, targets) = (owners.get_or_insert_default(), targets.as_deref_mut());
                let added = gather_tail(speculation, owners, history, input, targets);
                room = room.saturating_sub(added).max(1);
            }
            let (Some(window), offset) = (window(input.bytes, 0), input.offset) else { break };
            let mut reader = Reader::new(window);
            if let Some(pattern) = grammar::atoms(window[0]) {
                if !wants_atoms && offset != start {
                    break;
                }
                self.take(offset, Packet::Atoms(pattern.atoms()));
            } else if let Some(pc) = history.address_packet(&mut reader) {
                self.take(offset, Packet::Address { pc: history.remember(pc), context: None });
            } else {
                let before = *history;
                let (packet, len) = history.packet(config, window);
                if let Packet::Damaged(_) = packet {
                    *history = before;
                    break;
                }
                self.take(offset, packet);
                reader.len = len;
            }
            input.advance(reader.len);
            room -= 1;
        }
        input.offset != start
    }
}

/// Takes the packets that a tail can have, and returns how many entries they made.
#[inline(never)]
fn gather_tail(
    speculation: &mut Speculation,
    owners: &mut Owners,
    history: &mut History,
    input: &mut Input<'_>,
    mut targets: Option<&mut Vec<Pc>>,
) -> usize {
    let Input { mut bytes, offset } = *input;
    let end = offset + bytes.len() as u64;
    let added = speculation.add_tail(owners, |tail| {
        while let Some(window) = window(bytes, 0)
            && tail.has_room()
            && let Some(len) =
                add_packet(tail, history, end - bytes.len() as u64, window, &mut targets)
        {
            // None of these packets is that long, and saying so saves a bounds check.
            bytes = &bytes[len % 16..];
        }
    });
    input.advance(input.bytes.len() - bytes.len());
    added
}

/// Gives the packet's length, if `tail` took it.
#[inline(always)]
fn add_packet(
    tail: &mut Tail<'_>,
    history: &mut History,
    offset: u64,
    window: &Window,
    targets: &mut Option<&mut Vec<Pc>>,
) -> Option<usize> {
    let mut reader = Reader::new(window);
    if let Some(pattern) = grammar::atoms(window[0]) {
        tail.atoms(offset, pattern);
    } else if let Some(packet) = grammar::resolution(window[0], &mut reader) {
        match packet {
            _ if !reader.is_sound() => return None,
            Packet::Commit(count) => tail.depth().commit(count).ok()?,
            Packet::Correction { atoms, cancel, mispredict } => {
                tail.correct(offset, atoms, cancel, mispredict).then_some(())?;
            }
            _ => return None,
        }
    } else {
        // Nothing here waits for the address, so its layout is not worth a branch.
        let pc = history.take_address(window[0] ^ 0x90, &mut reader)?;
        tail.address(offset, pc);
        targets.iter_mut().for_each(|targets| targets.push(pc));
    }
    Some(reader.len)
}
