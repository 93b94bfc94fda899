//! The Rust side of `bench/python.py`: takes every range of a capture, and adds up its fields.
//!
//! Usage: `range_sums CAPTURE SYMFS THREADS`. It prints the ranges, their starts, bytes,
//! instructions and taken branches, and the seconds from opening the capture to the last range.

use std::time::Instant;

use cstrace::decode::Outcome;
use cstrace::{Capture, Event, OpenOptions, Sink};

#[derive(Default)]
struct Sums([u64; 5]);

impl Sums {
    #[inline(always)]
    fn add(&mut self, more: [u64; 5]) {
        self.0 = std::array::from_fn(|at| self.0[at].wrapping_add(more[at]));
    }
}

impl Sink for Sums {
    #[inline(always)]
    fn event(&mut self, _: u64, event: Event) {
        if let Event::Range(it) = event {
            let taken = (it.outcome == Outcome::Taken).into();
            self.add([1, it.start, it.end - it.start, it.instructions.into(), taken]);
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, path, symfs, threads] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: range_sums CAPTURE SYMFS THREADS".into());
    };
    let (start, mut sums) = (Instant::now(), Sums::default());
    let open = OpenOptions { symfs: Some(symfs.into()), ..OpenOptions::default() };
    let options = cstrace::options::with_threads(Some(threads.parse()?));
    let merge = |_, part: Sums| {
        sums.add(part.0);
        Ok::<_, cstrace::Error>(())
    };
    Capture::open(path, &open)?.decode(&options, |_| Sums::default(), merge)?;
    let seconds = start.elapsed().as_secs_f64();
    println!("{} {seconds}", sums.0.map(|sum| sum.to_string()).join(" "));
    Ok(())
}
