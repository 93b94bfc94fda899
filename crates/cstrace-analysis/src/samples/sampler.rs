//! Turns slices into samples.

use std::collections::VecDeque;

use cstrace_capture::{Capture, CaptureMemory, Error, Stream};
use cstrace_decode::isa::{self, Class, Isa, ItState, Location};
use cstrace_decode::{Event, Exception, Memory, Outcome, Range};
use rustc_hash::FxHashMap;

use super::sequel::{Sequel, Sight};
use super::{Branch, BranchKind, Counts, Flags, Itrace, Kind, Output, Period, Place, Sample};
use crate::ordered::{Entry, Ordered, Owner, Slice, Timebase};
use crate::stacks::{Callers, Chains};

/// Makes samples from the slices of [`Ordered::run_with_unselected`]. Those that a filter left
/// out give no samples, but count towards periods, branch stacks and call chains.
pub struct Sampler<'a> {
    capture: &'a Capture,
    itrace: Itrace,
    cores: Vec<Core>,
    paths: FxHashMap<Stream, Path>,
    chains: Option<Chains<'a>>,
    chain: Vec<Place>,
    has_execution: bool,
}

/// What lasts from one of a source's streams to the next.
#[derive(Clone, Default)]
struct Core {
    instructions: u64,
    /// The instructions and the time at the latest instruction sample.
    sampled: u64,
    sampled_at: Option<u64>,
    /// How far the cycle counts reach, and how much of that each kind of output has shown.
    counted: Counts,
    in_instructions: Counts,
    in_branches: Counts,
    in_stack: Counts,
}

/// What is known of one stream.
#[derive(Default)]
struct Path {
    sight: Sight,
    /// Whether the next range or exception continues known execution.
    is_unbroken: bool,
    /// The last range that ran, while execution is unbroken: its last instruction and its end.
    last: Option<(Place, u64)>,
    isa: Option<Isa>,
    branches: VecDeque<Branch>,
}

impl<'a> Sampler<'a> {
    /// Fails if the period is in a unit that `ordered` has no time in.
    pub fn new(ordered: &Ordered<'a>, itrace: &Itrace) -> Result<Self, Error> {
        let capture = ordered.capture();
        let has = match (itrace.period, ordered.timebase()) {
            (None | Some(Period::Instructions(_)), _)
            | (Some(Period::Ticks(_)), Timebase::Ticks)
            | (Some(Period::Nanoseconds(_)), Timebase::Nanoseconds(_)) => None,
            (_, Timebase::None) => Some("no time: give the period in instructions, as in i1000i"),
            (_, Timebase::Ticks) => {
                Some("time in ticks of unknown length: give the period as in i1000t")
            }
            (_, Timebase::Nanoseconds(_)) => {
                Some("time in nanoseconds: give the period as in i1us")
            }
        };
        if let Some(has) = has {
            return Err(Error::new(capture.path(), format!("its trace has {has}")));
        }
        Ok(Self {
            capture,
            itrace: itrace.clone(),
            cores: vec![Core::default(); capture.sources().len()],
            paths: FxHashMap::default(),
            chains: (itrace.call_chain != 0).then(|| Chains::new(capture)),
            chain: Vec::new(),
            has_execution: false,
        })
    }

    /// Gives each sample its [depth](Sample::depth), even without call chains.
    pub fn track_depth(&mut self) {
        self.chains = Some(Chains::new(self.capture));
    }

    /// Whether any selected instruction has run, sampled or not.
    pub fn has_execution(&self) -> bool {
        self.has_execution
    }

    /// Gives `output` the samples of the next slice.
    pub fn take<O: Output>(
        &mut self,
        slice: &Slice<'_, '_>,
        output: &mut O,
    ) -> Result<(), O::Error> {
        let is_range = |entry: &Entry| matches!(entry.event, Event::Range(_));
        self.has_execution =
            self.has_execution || slice.is_selected && slice.entries().iter().any(is_range);
        let stream = slice.origin.stream;
        let owner = Owner::of(slice.origin.thread, stream.source);
        let mut step = Step {
            itrace: &self.itrace,
            memory: self.capture.memory(stream),
            core: &mut self.cores[stream.source.0],
            path: self.paths.entry(stream).or_default(),
            callers: self.chains.as_mut().map(|chains| chains.of(owner)),
            chain: &mut self.chain,
            output: slice.is_selected.then_some(output),
        };
        for (at, entry) in slice.entries().iter().enumerate() {
            match &entry.event {
                Event::Range(range) => step.range(entry, range, slice.after(at))?,
                Event::Exception(exception) => step.exception(entry, exception, slice.after(at))?,
                _ => step.other(entry)?,
            }
        }
        step.callers.into_iter().for_each(|callers| callers.pause(step.path.sight.view));
        if slice.entries().last().is_some_and(|entry| entry.event == Event::TraceEnd) {
            self.paths.remove(&stream);
        }
        Ok(())
    }
}

/// The state that one slice works on.
struct Step<'s, 'a, O> {
    itrace: &'s Itrace,
    memory: CaptureMemory<'a>,
    core: &'s mut Core,
    path: &'s mut Path,
    callers: Option<Callers<'s, 'a>>,
    chain: &'s mut Vec<Place>,
    output: Option<&'s mut O>,
}

impl<O: Output> Step<'_, '_, O> {
    #[inline(always)]
    fn range(&mut self, entry: &Entry, range: &Range, after: &[Entry]) -> Result<(), O::Error> {
        self.follow_calls(entry);
        let sequel = Sequel::find(after, &self.path.sight, &mut self.memory);
        let last = self.path.sight.place(range.end.wrapping_sub(range.last.size.into()));
        self.path.isa = Some(range.isa);
        if !self.path.is_unbroken {
            self.start(entry, self.path.sight.place(range.start))?;
        }
        self.path.last = Some((last, range.end));
        self.core.instructions += u64::from(range.instructions);
        match self.itrace.period {
            Some(period) => self.sample_instructions(entry, range, period, &sequel)?,
            None => self.count(sequel.cycles),
        }
        let how = match range.outcome {
            Outcome::Taken if sequel.is_exception_return => Some(self.exception_return(&sequel)),
            Outcome::Taken => BranchKind::of_branch(range.last),
            _ if sequel.goes_on => return Ok(()),
            _ => None,
        };
        self.leave(entry, last, how, &sequel)
    }

    fn exception(
        &mut self,
        entry: &Entry,
        exception: &Exception,
        after: &[Entry],
    ) -> Result<(), O::Error> {
        let sequel = Sequel::find(after, &self.path.sight, &mut self.memory);
        let put_off = exception.return_address.map(|address| self.path.sight.place(address));
        if !self.path.is_unbroken
            && let Some(place) = put_off
        {
            self.start(entry, place)?;
        }
        self.path.is_unbroken = true;
        self.count(sequel.cycles);
        let how = BranchKind::of_exception(exception.kind());
        let caller = self.path.last.take().filter(|&(_, end)| {
            how == BranchKind::SystemCall && Some(end) == exception.return_address
        });
        let source = caller.map(|(place, _)| place).or(put_off).unwrap_or(Place::NOWHERE);
        self.leave(entry, source, Some(how), &sequel)?;
        self.follow_calls(entry);
        Ok(())
    }

    #[inline(always)]
    fn follow_calls(&mut self, entry: &Entry) {
        if let Some(callers) = &mut self.callers {
            callers.take(&entry.event, self.path.sight.view);
        }
    }

    fn other(&mut self, entry: &Entry) -> Result<(), O::Error> {
        self.path.sight.follow(entry, &mut self.memory);
        self.follow_calls(entry);
        self.output.as_mut().map_or(Ok(()), |output| output.event(entry))
    }

    #[inline(always)]
    fn count(&mut self, cycles: u64) {
        if cycles != 0 {
            let cycles = self.core.counted.cycles + cycles;
            self.core.counted = Counts { instructions: self.core.instructions, cycles };
        }
    }

    fn exception_return(&mut self, sequel: &Sequel) -> BranchKind {
        let follows_svc = sequel.target.zip(sequel.isa).is_some_and(|(target, isa)| {
            let address = target.address.wrapping_sub(if isa == Isa::T32 { 2 } else { 4 });
            let before = self.classify(Place { address, ..target }, isa);
            before.is_some_and(|before| before.class == Class::SupervisorCall)
        });
        if follows_svc { BranchKind::SystemReturn } else { BranchKind::ExceptionReturn }
    }

    fn classify(&mut self, Place { view, address }: Place, isa: Isa) -> Option<isa::Instruction> {
        let code = self.memory.code(view, address).bytes;
        isa::classify(code, Location { address, isa }, &mut ItState::default())
    }

    #[cold]
    fn start(&mut self, entry: &Entry, at: Place) -> Result<(), O::Error> {
        self.path.is_unbroken = true;
        self.sample_branch(entry, Place::NOWHERE, at, Flags::TraceStart)
    }

    /// Takes the edge out of `source`.
    #[inline(always)]
    fn leave(
        &mut self,
        entry: &Entry,
        source: Place,
        how: Option<BranchKind>,
        sequel: &Sequel,
    ) -> Result<(), O::Error> {
        let flags = match how {
            Some(how) if sequel.goes_on => Flags::Branch(how),
            _ => self.end(entry, source).map(|()| Flags::TraceEnd(how))?,
        };
        let target = sequel.target.unwrap_or(Place::NOWHERE);
        self.sample_branch(entry, source, target, flags)?;
        if self.itrace.last_branches != 0 {
            self.remember(source, target);
        }
        Ok(())
    }

    fn remember(&mut self, from: Place, to: Place) {
        let cycles = self.core.in_stack.catch_up(self.core.counted).cycles;
        if from == Place::NOWHERE || to == Place::NOWHERE {
            return self.path.branches.clear();
        }
        self.path.branches.truncate(self.itrace.last_branches - 1);
        self.path.branches.push_front(Branch { from, to, cycles });
    }

    /// Ends known execution. A short last sample keeps the latest branches from being lost.
    #[cold]
    fn end(&mut self, entry: &Entry, at: Place) -> Result<(), O::Error> {
        (self.path.is_unbroken, self.path.last) = (false, None);
        if self.path.branches.is_empty() || self.core.sampled == self.core.instructions {
            return Ok(());
        }
        self.sample_instruction(entry, at, self.core.instructions, Flags::None)
    }

    #[inline(always)]
    fn sample_branch(
        &mut self,
        entry: &Entry,
        ip: Place,
        target: Place,
        flags: Flags,
    ) -> Result<(), O::Error> {
        let Itrace { branches, calls, returns, .. } = *self.itrace;
        let is_wanted = branches
            || match flags {
                Flags::Branch(how) => calls && how.is_call() || returns && how.is_return(),
                _ => calls || returns,
            };
        if !is_wanted {
            return Ok(());
        }
        let counts = self.core.in_branches.catch_up(self.core.counted);
        let mut sample = Sample { target, counts, ..self.sample(Kind::Branch, entry, ip, flags) };
        if let (Some(callers), Flags::Branch(how)) = (&self.callers, flags)
            && how.is_return()
        {
            sample.depth = callers.depth_at(target.address) as u32;
        }
        let Some(output) = &mut self.output else { return Ok(()) };
        output.sample(&sample, &[], &[])
    }

    #[inline(always)]
    fn sample(&self, kind: Kind, entry: &Entry, ip: Place, flags: Flags) -> Sample {
        Sample {
            kind,
            time: entry.time,
            is_measured: entry.is_measured && flags != Flags::TraceStart,
            period: 1,
            ip,
            isa: self.path.isa.unwrap_or(Isa::A64),
            target: Place::NOWHERE,
            flags,
            depth: self.callers.as_ref().map_or(0, |callers| callers.depth() as u32),
            counts: Counts::default(),
        }
    }

    #[inline(always)]
    fn sample_instructions(
        &mut self,
        entry: &Entry,
        range: &Range,
        period: Period,
        sequel: &Sequel,
    ) -> Result<(), O::Error> {
        let is_last_due = match period {
            Period::Instructions(period) => {
                if self.core.instructions - self.core.sampled > period {
                    self.sample_inside(entry, range, period)?;
                }
                self.core.instructions - self.core.sampled == period
            }
            // Only the end of a range has a time.
            Period::Nanoseconds(period) | Period::Ticks(period) => {
                let before = self.core.sampled_at.replace(entry.time);
                before.is_some_and(|before| before / period != entry.time / period)
            }
        };
        self.count(sequel.cycles);
        match self.path.last {
            Some((last, _)) if is_last_due => {
                let flags = BranchKind::of_branch(range.last).map_or(Flags::None, Flags::Branch);
                self.sample_instruction(entry, last, self.core.instructions, flags)
            }
            _ => Ok(()),
        }
    }

    /// Samples the instructions of `range` that are due, apart from its last.
    fn sample_inside(&mut self, entry: &Entry, range: &Range, period: u64) -> Result<(), O::Error> {
        let entry = &Entry { is_measured: false, ..*entry };
        let mut place = self.path.sight.place(range.start);
        let mut number = self.core.instructions - u64::from(range.instructions) + 1;
        while self.core.instructions - self.core.sampled > period {
            let due = self.core.sampled + period;
            if range.isa == Isa::T32 {
                for _ in number..due {
                    let size = self.classify(place, Isa::T32).map_or(4, |found| found.size);
                    place.address = place.address.wrapping_add(size.into());
                }
            } else {
                place.address = place.address.wrapping_add(4 * (due - number));
            }
            number = due;
            self.sample_instruction(entry, place, number, Flags::None)?;
        }
        Ok(())
    }

    /// Samples the instruction at `ip`, which is the source's `number`th.
    fn sample_instruction(
        &mut self,
        entry: &Entry,
        ip: Place,
        number: u64,
        flags: Flags,
    ) -> Result<(), O::Error> {
        let period = number - std::mem::replace(&mut self.core.sampled, number);
        let counts = self.core.in_instructions.catch_up(self.core.counted);
        let sample = Sample { period, counts, ..self.sample(Kind::Instructions, entry, ip, flags) };
        let Some(output) = &mut self.output else { return Ok(()) };
        self.chain.clear();
        if let Some(callers) = &self.callers {
            let most = self.itrace.call_chain.saturating_sub(1);
            self.chain.extend(callers.innermost_first().take(most));
        }
        output.sample(&sample, self.path.branches.make_contiguous(), self.chain)
    }
}
