//! Counts of what ran.

use std::ops::AddAssign;

use cstrace_decode::{Census, Event, HandlerStep, Sink, Summary};
use serde::Serialize;

/// A sink that counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Totals {
    /// Instructions whose addresses are known.
    pub instructions: u64,
    /// Branch instructions that were taken. `ISB` and exceptions are not among them.
    pub taken_branches: u64,
    /// Exceptions taken.
    pub exceptions: u64,
    /// Timestamps.
    pub timestamps: u64,
    /// The sum of the cycle counts.
    pub cycles: u64,
    /// Writes to STM and ITM stimulus ports, and the events of custom protocols.
    pub messages: u64,
    /// Samples of the program counter.
    pub samples: u64,
    /// Handlers that the DWT saw entered. An ETM on the same core counts them as exceptions.
    pub handler_entries: u64,
    /// Matches of DWT comparators.
    pub watchpoints: u64,
    /// Reports that profiling counters wrapped.
    pub counter_wraps: u64,
}

impl Totals {
    /// The counts of what STM, ITM and DWT report, from `messages` to `counter_wraps`.
    pub fn instrumentation(&self) -> [u64; 5] {
        [self.messages, self.samples, self.handler_entries, self.watchpoints, self.counter_wraps]
    }

    /// Whether there is neither execution nor instrumentation.
    pub fn is_empty(&self) -> bool {
        self.instructions == 0 && self.instrumentation() == [0; 5]
    }
}

impl Sink for Totals {
    #[inline(always)]
    fn takes_summaries(&self) -> bool {
        true
    }

    #[inline(always)]
    fn summary(&mut self, summary: Summary) {
        self.instructions += u64::from(summary.instructions);
        self.taken_branches += u64::from(summary.taken_branches);
    }

    #[inline(always)]
    fn takes_totals(&self) -> bool {
        true
    }

    fn census(&mut self, census: Census) {
        self.messages += u64::from(census.messages);
        self.timestamps += u64::from(census.timestamps);
        self.samples += u64::from(census.samples);
        self.handler_entries += u64::from(census.handler_entries);
        self.watchpoints += u64::from(census.watchpoints);
        self.counter_wraps += u64::from(census.counter_wraps);
    }

    #[inline(always)]
    fn event(&mut self, _: u64, event: Event) {
        match event {
            Event::Range(range) => self.summary(range.into()),
            Event::Exception(_) => self.exceptions += 1,
            Event::Timestamp { .. } | Event::LocalTimestamp { .. } => self.timestamps += 1,
            Event::CycleCount(Some(cycles)) => self.cycles += u64::from(cycles),
            Event::Message(_) | Event::Custom { .. } => self.messages += 1,
            Event::Sample(_) => self.samples += 1,
            Event::Handler { step: HandlerStep::Entered, .. } => self.handler_entries += 1,
            Event::Watchpoint(_) => self.watchpoints += 1,
            Event::CounterWrap(_) => self.counter_wraps += 1,
            _ => {}
        }
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.instructions += other.instructions;
        self.taken_branches += other.taken_branches;
        self.exceptions += other.exceptions;
        self.timestamps += other.timestamps;
        self.cycles += other.cycles;
        self.messages += other.messages;
        self.samples += other.samples;
        self.handler_entries += other.handler_entries;
        self.watchpoints += other.watchpoints;
        self.counter_wraps += other.counter_wraps;
    }
}
