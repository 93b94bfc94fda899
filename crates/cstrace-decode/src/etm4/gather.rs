//! The fast paths that give the queue many packets at a time.
//!
//! What a core guessed wrong follows no pattern, and neither does scattered code. So the length of
//! every packet is worked out beforehand, atoms and addresses are then queued without a branch,
//! and the addresses are expanded last.

use super::grammar::{self, History};
use super::speculation::{Outline, Owners, Speculation, Tail};
use super::{Input, Interpreter, Packet, Parser};
use crate::Pc;
use crate::aligned::Reader;
use crate::parse::{WINDOW, Window, window};

/// The bytes in a batch with tails.
const MEASURED: usize = 2048;
const MOST_ADDRESSES: usize = 256;

/// By header, for the packets that have a [plain length](grammar::plain_length).
static OUTLINES: [Outline; 256] = {
    let mut table = [Outline::ADDRESS; 256];
    let mut header = 0;
    while header < 256 {
        if let Some(pattern) = grammar::atoms(header as u8) {
            table[header] = Outline::atoms(pattern);
        }
        header += 1;
    }
    table
};

/// What the tails of one batch share.
struct Batch<'a> {
    start: Input<'a>,
    /// The plain length at each byte that has a whole window, and how many those are.
    lengths: [u8; MEASURED],
    measured: usize,
    owners: Owners,
    /// For each address of a tail, its place among the bytes and among the entries.
    addresses: [(u16, u8); MOST_ADDRESSES],
}

impl Interpreter {
    /// Takes a batch of sound packets. Returns whether there was one. If there is a place for
    /// `targets`, atoms wait in the queue too, and plain addresses are also put there.
    pub(super) fn gather(
        &mut self,
        parser: &mut Parser,
        input: &mut Input<'_>,
        mut targets: Option<&mut Vec<Pc>>,
    ) -> bool {
        let (Some((config, history)), Some(_)) = (parser.0.at_header(), window(input.bytes, 0))
        else {
            return false;
        };
        let (start, (room, wants_atoms)) = (input.offset, self.appetite());
        let wants_atoms = wants_atoms || targets.is_some();
        let mut batch = None;
        for _ in 0..room {
            if wants_atoms && let Some(speculation) = self.tail_end() {
                let batch = batch.get_or_insert_with(|| Batch::new(*input));
                let targets = targets.as_deref_mut();
                match config.max_speculation() {
                    0 => batch.gather_tail::<false>(speculation, history, input, targets),
                    _ => batch.gather_tail::<true>(speculation, history, input, targets),
                }
                if input.offset - batch.start.offset >= batch.measured as u64 {
                    break;
                }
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
        }
        input.offset != start
    }
}

impl<'a> Batch<'a> {
    #[inline(never)]
    fn new(start: Input<'a>) -> Self {
        let measured = start.bytes.len().saturating_sub(WINDOW - 1).min(MEASURED);
        let mut lengths = [0; MEASURED];
        let pairs = start.bytes.iter().zip(start.bytes.get(1..).unwrap_or_default());
        for (length, (&header, &first)) in lengths[..measured].iter_mut().zip(pairs) {
            *length = grammar::plain_length(header, first);
        }
        Self { start, lengths, measured, owners: Owners::default(), addresses: [(0, 0); _] }
    }

    /// Takes the packets that a tail can have.
    #[inline(never)]
    fn gather_tail<const SPECULATES: bool>(
        &mut self,
        speculation: &mut Speculation,
        history: &mut History,
        input: &mut Input<'_>,
        mut targets: Option<&mut Vec<Pc>>,
    ) {
        let Self { start, lengths, measured, owners, addresses } = self;
        let (start, lengths) = (*start, &lengths[..*measured]);
        let bytes = &start.bytes[..lengths.len()];
        let from = (input.offset - start.offset) as usize;
        let (mut at, mut count) = (from, 0);
        speculation.add_tail(owners, |tail| {
            while at < bytes.len() && count < MOST_ADDRESSES && tail.has_room() {
                let offset = start.offset + at as u64;
                if let length @ 1.. = lengths[at] {
                    let outline = OUTLINES[usize::from(bytes[at])];
                    addresses[count] = (at as u16, tail.add(offset, outline, SPECULATES));
                    count += usize::from(outline.is_address());
                    at += usize::from(length);
                } else if SPECULATES
                    && let Some(length) =
                        window(start.bytes, at).and_then(|window| resolve(tail, offset, window))
                {
                    at += length;
                } else {
                    break;
                }
            }
            for &(at, entry) in &addresses[..count] {
                let window = window(start.bytes, at.into()).expect("it was measured");
                let pc = history.take_address(window[0] & 0xf, &mut Reader::new(window));
                let pc = pc.expect("it has a plain length");
                tail.set_address(entry, pc);
                targets.iter_mut().for_each(|targets| targets.push(pc));
            }
        });
        input.advance(at - from);
    }
}

/// Gives the length of a Commit, Cancel or Mispredict packet, if `tail` took it.
#[inline(always)]
fn resolve(tail: &mut Tail<'_>, offset: u64, window: &Window) -> Option<usize> {
    let mut reader = Reader::new(window);
    match grammar::resolution(window[0], &mut reader).filter(|_| reader.is_sound())? {
        Packet::Commit(count) => tail.depth().commit(count).ok()?,
        Packet::Correction { atoms, cancel, mispredict } => {
            tail.correct(offset, atoms, cancel, mispredict).then_some(())?;
        }
        _ => return None,
    }
    Some(reader.len)
}
