//! What a tree has taken from the client and has yet to decode.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;

use cstrace_decode::frames::Marker;
use cstrace_opencsd::demux::Streams;

use super::Sources;
use crate::codes::Op;

pub enum Step {
    /// A source goes on, and then takes this part of the queue's bytes, at this offset in its stream.
    Take(u8, u64, Range<usize>),
    /// A source takes an operation at an index.
    Operate(u8, Op, u32),
    Print(String),
}

#[derive(Default)]
pub struct Queue {
    steps: VecDeque<Step>,
    bytes: Vec<u8>,
}

impl Queue {
    /// What fills an empty queue from frames.
    pub(super) fn filler<'a>(&'a mut self, sources: &'a mut Sources) -> impl Streams {
        self.bytes.clear();
        Filler { queue: self, sources }
    }

    pub fn pop(&mut self) -> Option<Step> {
        self.steps.pop_front()
    }

    /// The source that a wait interrupted.
    #[inline(always)]
    pub fn next_source(&self) -> Option<u8> {
        match *self.steps.front()? {
            Step::Take(key, ..) | Step::Operate(key, ..) => Some(key),
            Step::Print(_) => None,
        }
    }

    pub fn bytes(&self, range: Range<usize>) -> &[u8] {
        &self.bytes[range]
    }

    pub fn put_back(&mut self, step: Step) {
        self.steps.push_front(step);
    }

    /// Lets the source `key` finish what a wait interrupted, before anything else.
    pub fn resume_first(&mut self, key: u8) {
        self.put_back(Step::Take(key, 0, 0..0));
    }

    pub fn operate(&mut self, op: Op, index: u32, keys: impl Iterator<Item = u8>) {
        self.steps.extend(keys.map(|key| Step::Operate(key, op, index)));
    }

    pub fn forget(&mut self, key: u8) {
        self.steps.retain(
            |step| !matches!(*step, Step::Take(of, ..) | Step::Operate(of, ..) if of == key),
        );
    }

    pub fn clear(&mut self) {
        self.steps.clear();
    }
}

struct Filler<'a> {
    queue: &'a mut Queue,
    sources: &'a mut Sources,
}

impl Streams for Filler<'_> {
    fn data(&mut self, index: u64, id: u8, new: &[u8]) -> bool {
        let Some(source) = self.sources.get(id) else { return false };
        let offset = source.decoder.get().indexes().expect(index as u32, new.len());
        let Queue { steps, bytes } = self.queue;
        bytes.extend_from_slice(new);
        match steps.back_mut() {
            Some(Step::Take(last, _, range)) if *last == id => range.end = bytes.len(),
            _ => steps.push_back(Step::Take(id, offset, bytes.len() - new.len()..bytes.len())),
        }
        true
    }

    fn restart(&mut self, index: u64, _: Marker) {
        self.queue.operate(Op::RESET, index as u32, self.sources.keys());
    }

    fn show(&mut self, line: fmt::Arguments<'_>) {
        self.queue.steps.push_back(Step::Print(format!("{line}\n")));
    }
}
