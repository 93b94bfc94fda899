//! Measures how often damaged trace or a wrong image goes unnoticed: `damage SEED TRIALS SNAPSHOT...`
//!
//! Each trial spoils one window of the first buffer, or its code, and holds the decode against
//! that of the clean window. The trials depend only on the seed.

mod decode;
mod harm;
mod outcome;

use cstrace_capture::{Capture, Layout, OpenOptions};
use cstrace_decode::frames::Framing;
use cstrace_encode::frames::trace_port;
use fastrand::Rng;

use decode::{Decoded, Fault, Window};
use harm::Harm;
use outcome::{Outcome, Rates};

/// Damage goes in the middle, with room for sync points before and after.
const WINDOW: usize = 40 << 10;
const TRIALS_IN_WINDOW: usize = 20;
const FRAME: usize = 16;
/// A TPIU sends an FSYNC of four bytes before every so many frames, unless it is told otherwise.
const FSYNC_PERIOD: usize = 64;

#[derive(Clone, Copy, Debug)]
enum Damage {
    FlipBit,
    DropByte,
    /// From 2 to 15.
    DropBytes,
    DropFrame,
    Truncate,
    /// One word of the code that ran is replaced by another, as by a patch.
    ChangeWord,
    /// All code is up to 64 bytes from its place, as after a small change to the source.
    MoveCode,
    /// From 1 to 15 bytes, and then the buffer is cut off at a multiple of 16.
    DropAndCut,
    /// From 1 to 15 bytes, on the way out of a trace port.
    DropOnPort,
}

impl Damage {
    const ALL: [Self; 9] = [
        Self::FlipBit,
        Self::DropByte,
        Self::DropBytes,
        Self::DropFrame,
        Self::Truncate,
        Self::ChangeWord,
        Self::MoveCode,
        Self::DropAndCut,
        Self::DropOnPort,
    ];

    /// `None` if it cannot happen to such a buffer.
    fn trial(self, window: &mut Window<'_>, rng: &mut Rng) -> Option<Outcome> {
        let mut bytes = window.bytes.clone();
        let at = rng.usize(bytes.len() * 2 / 5..bytes.len() * 3 / 5);
        let drop = |bytes: &mut Vec<u8>, at, len| {
            bytes.drain(at..at + len);
            Harm::Dropped(at..at + len)
        };
        let harm = match self {
            Self::FlipBit => {
                bytes[at] ^= 1 << rng.u8(..8);
                Harm::Changed(at, bytes[at])
            }
            Self::DropByte => drop(&mut bytes, at, 1),
            Self::DropBytes => drop(&mut bytes, at, rng.usize(2..FRAME)),
            Self::DropFrame => drop(&mut bytes, at - at % FRAME, FRAME),
            Self::Truncate => {
                let cut = window.decode(&bytes[..at], Fault::None);
                return Some(Outcome::of_cut(&window.clean, &cut));
            }
            Self::ChangeWord => {
                let fault = Fault::Word(window.some_word(rng), window.some_word(rng));
                return Some(with_wrong_code(window, fault));
            }
            Self::MoveCode => {
                let fault = Fault::Moved(4 * rng.i64(1..=16) * (rng.i64(0..2) * 2 - 1));
                return Some(with_wrong_code(window, fault));
            }
            Self::DropAndCut | Self::DropOnPort if !window.is_in_memory() => return None,
            Self::DropAndCut => {
                // Zeros stand for the part of the next frame that moves into the window.
                let harm = drop(&mut bytes, at, rng.usize(1..FRAME));
                bytes.resize(window.bytes.len(), 0);
                harm
            }
            Self::DropOnPort => {
                let (mut port, len) =
                    (trace_port(&bytes, FSYNC_PERIOD, |_| false), rng.usize(1..FRAME));
                port.drain(at..at + len);
                let damaged = window.decode_as(Layout::Framed(Framing::Port), &port, Fault::None);
                let harm = Harm::Dropped(in_frames(at)..in_frames(at + len));
                return Some(after_harm(window, &damaged, &harm));
            }
        };
        let damaged = window.decode(&bytes, Fault::None);
        Some(after_harm(window, &damaged, &harm))
    }
}

/// How many bytes of frames a trace port has sent before its byte `at`.
fn in_frames(at: usize) -> usize {
    let period = 4 + FSYNC_PERIOD * FRAME;
    at / period * FSYNC_PERIOD * FRAME + (at % period).saturating_sub(4)
}

fn with_wrong_code(window: &mut Window<'_>, fault: Fault) -> Outcome {
    let damaged = window.decode(&window.bytes.clone(), fault);
    Outcome::of(&window.clean, &damaged, &[])
}

/// Holds `damaged` to the clean decode from the first sync point that `harm` has left intact.
fn after_harm(window: &mut Window<'_>, damaged: &Decoded, harm: &Harm) -> Outcome {
    let bytes = window.bytes.clone();
    let next = window.after_next_sync(&bytes[..harm.end()]);
    let misnamed = harm.misnamed(&bytes, &window.ids).filter(|_| window.is_in_memory());
    let intact = misnamed.map(|start| window.after_next_sync(&start)).filter(|it| *it != next);
    let mut outcome = Outcome::of(&window.clean, damaged, intact.as_ref().unwrap_or(&next));
    outcome.has_lost_id = intact.is_some();
    if !outcome.has_recovered {
        println!("sync point missed after {harm:?}");
    }
    outcome
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    const USAGE: &str = "usage: damage SEED TRIALS SNAPSHOT...";
    let mut words = std::env::args().skip(1);
    let seed: u64 = words.next().ok_or(USAGE)?.parse()?;
    let trials: usize = words.next().ok_or(USAGE)?.parse()?;
    for path in words {
        let capture = Capture::open(&path, &OpenOptions::default())?;
        let buffer = &capture.buffers()[0];
        let framing = if buffer.layout == Layout::Raw { "no frames" } else { "in frames" };
        println!("\n{path}, {framing}");
        let (mut rng, mut rates) = (Rng::with_seed(seed), Damage::ALL.map(|_| Rates::default()));
        for _ in 0..trials.div_ceil(TRIALS_IN_WINDOW) {
            let start = rng.u64(..=buffer.size().saturating_sub(WINDOW as u64) / FRAME as u64);
            let bytes = buffer.read_at(start * FRAME as u64, &mut [0; WINDOW])?.to_vec();
            let Some(mut window) = Window::new(&capture, bytes) else { continue };
            for (damage, rates) in Damage::ALL.iter().zip(&mut rates) {
                let outcomes = (0..TRIALS_IN_WINDOW).map(|_| damage.trial(&mut window, &mut rng));
                outcomes.flatten().for_each(|outcome| rates.add(outcome));
            }
        }
        println!("{:12}{}", "", Rates::HEADING);
        for (damage, rates) in Damage::ALL.iter().zip(rates).filter(|(_, it)| !it.is_empty()) {
            println!("{:12}{rates}", format!("{damage:?}"));
        }
    }
    Ok(())
}
