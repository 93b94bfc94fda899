//! Measures how often damaged trace or a wrong image goes unnoticed: `damage TRIALS SNAPSHOT...`
//!
//! Each trial spoils one window of the first buffer, or its code, and holds the decode against
//! that of the clean window. The trials are the same at every run.

mod decode;
mod outcome;

use cstrace_capture::{Capture, Layout, OpenOptions};
use fastrand::Rng;

use decode::{Fault, Window};
use outcome::{Outcome, Rates};

/// Damage goes in the middle, with room for sync points before and after.
const WINDOW: usize = 40 << 10;
const TRIALS_IN_WINDOW: usize = 20;
const FRAME: usize = 16;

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
}

impl Damage {
    const ALL: [Self; 7] = [
        Self::FlipBit,
        Self::DropByte,
        Self::DropBytes,
        Self::DropFrame,
        Self::Truncate,
        Self::ChangeWord,
        Self::MoveCode,
    ];

    fn trial(self, window: &mut Window<'_>, rng: &mut Rng) -> Outcome {
        let mut bytes = window.bytes.clone();
        let mut at = rng.usize(bytes.len() * 2 / 5..bytes.len() * 3 / 5);
        let mut fault = Fault::None;
        match self {
            Self::FlipBit => bytes[at] ^= 1 << rng.u8(..8),
            Self::DropByte => _ = bytes.remove(at),
            Self::DropBytes => {
                let len = rng.usize(2..FRAME);
                bytes.drain(at..at + len);
                at += len - 1;
            }
            Self::DropFrame => {
                at -= at % FRAME;
                bytes.drain(at..at + FRAME);
            }
            Self::Truncate => bytes.truncate(at),
            Self::ChangeWord => fault = Fault::Word(window.some_word(rng), window.some_word(rng)),
            Self::MoveCode => fault = Fault::Moved(4 * rng.i64(1..=16) * (rng.i64(0..2) * 2 - 1)),
        }
        let damaged = window.decode(&bytes, fault);
        match self {
            Self::Truncate => Outcome::of_cut(&window.clean, &damaged),
            Self::ChangeWord | Self::MoveCode => Outcome::of(&window.clean, &damaged, &[]),
            _ => {
                let after = window.after_next_sync(at + 1);
                Outcome::of(&window.clean, &damaged, &after)
            }
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut words = std::env::args().skip(1);
    let trials: usize = words.next().ok_or("usage: damage TRIALS SNAPSHOT...")?.parse()?;
    for path in words {
        let capture = Capture::open(&path, &OpenOptions::default())?;
        let buffer = &capture.buffers()[0];
        let (mut rng, mut rates) = (Rng::with_seed(1), Damage::ALL.map(|_| Rates::default()));
        for _ in 0..trials.div_ceil(TRIALS_IN_WINDOW) {
            let start = rng.u64(..=buffer.size().saturating_sub(WINDOW as u64) / FRAME as u64);
            let bytes = buffer.read_at(start * FRAME as u64, &mut [0; WINDOW])?.to_vec();
            let Some(mut window) = Window::new(&capture, bytes) else { continue };
            for (damage, rates) in Damage::ALL.iter().zip(&mut rates) {
                (0..TRIALS_IN_WINDOW).for_each(|_| rates.add(damage.trial(&mut window, &mut rng)));
            }
        }
        let framing = if buffer.layout == Layout::Raw { "no frames" } else { "in frames" };
        println!("\n{path}, {framing}\n{:12}{}", "", Rates::HEADING);
        for (damage, rates) in Damage::ALL.iter().zip(rates) {
            println!("{:12}{rates}", format!("{damage:?}"));
        }
    }
    Ok(())
}
