//! Executions to trace, and ways of making them harder.

use std::collections::BTreeMap;
use std::error::Error;

use cstrace::decode::isa::{self, Class};
use cstrace::decode::{Memory, Moment, Outcome, Range};
use cstrace::encode::containers::snapshot::Dump;
use cstrace::encode::program::{Assembler, Execution, Machine, Options};
use cstrace::encode::{Cause, Context, Isa, Location, Step, Waypoint, WaypointKind};
use cstrace::{Capture, DecodeOptions, Event, OpenOptions};

/// Far more than a branch predictor can learn, so that repeating the path flatters no decoder.
const RANGES: usize = 4_000_000;

/// An execution and its code.
pub struct Path {
    pub code: Vec<Dump>,
    pub steps: Vec<Step>,
}

impl Path {
    pub fn random() -> Self {
        let instructions = 3 * RANGES;
        let options = Options { instructions, exceptions: false, ..Options::new(Machine::AArch64) };
        let Execution { images, steps, .. } = Execution::random(1, &options);
        let code = images.into_iter().map(|image| Dump::new(image.address, image.bytes)).collect();
        Self { code, steps }
    }

    /// The start of what a capture of one process shows. Its ranges must end at waypoints.
    pub fn of_capture(name: String) -> Result<Self, Box<dyn Error>> {
        let capture = Capture::open(&name, &OpenOptions::default())?;
        let (mut ranges, mut first_stream) = (Vec::new(), None);
        let keep = |stream, events: Vec<(u64, Event)>| {
            if *first_stream.get_or_insert(stream) == stream && ranges.len() < RANGES {
                ranges.extend(events.into_iter().filter_map(|(_, event)| match event {
                    Event::Range(range) => Some(range),
                    _ => None,
                }));
            }
            Ok::<_, cstrace::Error>(())
        };
        capture.decode(&DecodeOptions::default(), |_| Vec::new(), keep)?;
        let (Some(stream), Some(first)) = (first_stream, ranges.first()) else {
            return Err(format!("{name}: shows no execution").into());
        };

        let mut spans = BTreeMap::new();
        for range in &ranges {
            let span = spans.entry(range.image).or_insert((range.start, range.end));
            *span = (span.0.min(range.start), span.1.max(range.end));
        }
        let mut memory = capture.memory(stream);
        let view = memory.view(&first.context, Moment::default());
        let code = spans.into_values().map(|(start, end)| {
            let bytes = memory.code(view, start).bytes;
            // OpenCSD fetches four bytes for a two-byte instruction.
            Dump::new(start, &bytes[..bytes.len().min((end - start) as usize + 2)])
        });
        Ok(Self { code: code.collect(), steps: retrace(&ranges) })
    }

    /// A million blocks, in functions of 16 that a dispatcher calls in no order. They are equally
    /// likely, or `skewed` as in real programs: the nth likeliest has 1/n of the first one's calls.
    pub fn million_blocks(skewed: bool) -> Self {
        const FUNCTIONS: u64 = 1 << 16;
        let noise = |seed: u64| (seed ^ seed >> 7).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
        let label = |function: u64, block: u64| format!("{function}.{block}");
        let mut code = Assembler::new(0x40_0000, Isa::A64);
        code.label("dispatch").filler(3).label("call").blr().label("again").b("dispatch");
        let mut places = Vec::new();
        for function in 0..FUNCTIONS {
            for block in 0..16 {
                let start = code.label(&label(function, block)).here();
                places.push((start, code.filler(noise(start.address) as usize % 9).here()));
                match block {
                    ..14 => code.b_cond(&label(function, block + 2)),
                    14 => code.b(&label(function, 15)),
                    _ => code.ret(),
                };
            }
        }
        let program = code.finish();
        let [dispatch, call, again] = ["dispatch", "call", "again"].map(|name| program.at(name));
        let mut run = Run::new(dispatch);
        while run.steps.len() < 4 * RANGES {
            let any = noise(run.steps.len() as u64) % FUNCTIONS;
            let rank = (FUNCTIONS as f64).powf(any as f64 / FUNCTIONS as f64) as u64;
            let function = if skewed { rank * 40_503 % FUNCTIONS } else { any };
            let blocks = &places[function as usize * 16..][..16];
            run.branch(call, WaypointKind::Indirect, true, Some(blocks[0].0));
            let mut at = 0;
            while at < 15 {
                // One in four branches is taken, and one in eight goes against its habit.
                let (habit, now) = (noise(blocks[at].0.address), noise(run.steps.len() as u64));
                let skips = at < 14 && (habit % 4 == 0) != (now % 8 == 0);
                let next = at + 1 + usize::from(skips);
                let target = (skips || at == 14).then_some(blocks[next].0);
                run.branch(blocks[at].1, WaypointKind::Direct, false, target);
                at = next;
            }
            run.branch(blocks[15].1, WaypointKind::Indirect, false, Some(again));
            run.branch(again, WaypointKind::Direct, false, Some(dispatch));
        }
        Self { code: vec![Dump::new(program.address, program.bytes)], steps: run.steps }
    }

    /// A function that calls itself `depth` times and returns, again and again.
    pub fn recursion(depth: usize) -> Self {
        let mut code = Assembler::new(0x40_0000, Isa::A64);
        code.label("main").filler(2).label("call").bl("down").label("again").b("main");
        code.label("down").filler(4).label("test").b_cond("up");
        code.filler(2).label("recurse").bl("down").label("up").filler(3).label("return").ret();
        let program = code.finish();
        let at = |name| program.at(name);
        let mut run = Run::new(at("main"));
        while run.steps.len() < RANGES {
            run.branch(at("call"), WaypointKind::Direct, true, Some(at("down")));
            for _ in 0..depth {
                run.branch(at("test"), WaypointKind::Direct, false, None);
                run.branch(at("recurse"), WaypointKind::Direct, true, Some(at("down")));
            }
            run.branch(at("test"), WaypointKind::Direct, false, Some(at("up")));
            for target in std::iter::repeat_n(at("up"), depth).chain([at("again")]) {
                run.branch(at("return"), WaypointKind::Indirect, false, Some(target));
            }
            run.branch(at("again"), WaypointKind::Direct, false, Some(at("main")));
        }
        Self { code: vec![Dump::new(program.address, program.bytes.clone())], steps: run.steps }
    }

    pub fn is_a64(&self) -> bool {
        self.steps.iter().all(|step| !matches!(step, Step::Waypoint(it) if it.at.isa != Isa::A64))
    }

    /// With only the 64 KiB pages of code that `is_kept`. They count from the one where it starts.
    pub fn with_code(&self, is_kept: impl Fn(u64) -> bool) -> Self {
        const PAGE: u64 = 64 << 10;
        let Some(&Step::TraceOn { at: start, .. }) = self.steps.first() else { unreachable!() };
        let mut code = Vec::new();
        for Dump { address, bytes, .. } in &self.code {
            let end = address + bytes.len() as u64;
            let pages = address / PAGE..end.div_ceil(PAGE);
            for page in pages.filter(|page| is_kept(page.wrapping_sub(start.address / PAGE))) {
                let (from, to) = ((page * PAGE).max(*address), end.min((page + 1) * PAGE));
                code.push(Dump::new(
                    from,
                    &bytes[(from - address) as usize..(to - address) as usize],
                ));
            }
        }
        Self { code, steps: self.steps.clone() }
    }

    /// With a timestamp every `cycles`.
    pub fn with_timestamps(&self, cycles: u32) -> Self {
        let mut time = 1 << 32;
        self.every(cycles, |steps, _| {
            time += u64::from(cycles) / 8;
            steps.push(Step::Timestamp(time));
        })
    }

    /// With tracing stopped and started every `cycles`.
    pub fn with_filter(&self, cycles: u32) -> Self {
        self.every(cycles, |steps, Ahead { start: at, context, .. }| {
            steps.extend([Step::TraceOff, Step::TraceOn { at, context }]);
        })
    }

    /// With a call to a kernel every `cycles`, just before a branch. Each returns to the next of
    /// so many `processes`. The kernel's code is the last.
    pub fn with_system_calls(&self, cycles: u32, processes: u32) -> Self {
        let mut code = Assembler::new(0xffff_8000_1001_0000, Isa::A64);
        code.label("vector").filler(30).label("test").b_cond("leave").filler(5).label("call").blr();
        code.label("leave").filler(25).label("eret").eret();
        code.label("service").filler(12).label("return").ret();
        let kernel = code.finish();
        let at = |name| kernel.at(name);
        let mut context_id = 0;
        let mut path = self.every(cycles, |steps, Ahead { branch: resume, context: user, .. }| {
            let context = Context { exception_level: 1, aarch64: true, context_id, ..user };
            let (cause, return_address) = (Cause::Call, Some(resume));
            steps.push(Step::Exception { cause, return_address, handler: at("vector"), context });
            let mut run = Run { steps: Vec::new(), here: at("vector") };
            run.branch(at("test"), WaypointKind::Direct, false, None);
            run.branch(at("call"), WaypointKind::Indirect, true, Some(at("service")));
            run.branch(at("return"), WaypointKind::Indirect, false, Some(at("leave")));
            run.branch(at("eret"), WaypointKind::ExceptionReturn, false, Some(resume));
            steps.extend(run.steps);
            context_id = (context_id + 1) % processes;
            steps.push(Step::Context(Context { context_id, ..user }));
        });
        path.code.push(Dump::new(kernel.address, kernel.bytes.clone()));
        path
    }

    /// Lets `add` put in steps at the first waypoint after every `period` cycles.
    fn every(&self, period: u32, mut add: impl FnMut(&mut Vec<Step>, Ahead)) -> Self {
        let (mut steps, mut cycles, mut current) = (Vec::new(), 0, Context::AARCH64);
        for (&step, rest) in self.steps.iter().zip(1..) {
            steps.push(step);
            match step {
                Step::Cycles(more) => cycles += more,
                Step::TraceOn { context, .. } | Step::Context(context) => current = context,
                Step::Waypoint(Waypoint { at, size, target, .. }) if cycles >= period => {
                    cycles = 0;
                    let start = target.unwrap_or(at.after(size));
                    let branch = match self.steps[rest..] {
                        [Step::Cycles(_), Step::Waypoint(next), ..] => next.at,
                        _ => start,
                    };
                    add(&mut steps, Ahead { start, branch, context: current });
                }
                _ => {}
            }
        }
        Self { code: self.code.clone(), steps }
    }
}

/// The range that runs next.
struct Ahead {
    start: Location,
    branch: Location,
    context: Context,
}

/// Steps through A64 code, at a cycle an instruction.
struct Run {
    steps: Vec<Step>,
    here: Location,
}

impl Run {
    fn new(at: Location) -> Self {
        Self { steps: vec![Step::TraceOn { at, context: Context::AARCH64 }], here: at }
    }

    fn branch(&mut self, at: Location, kind: WaypointKind, link: bool, target: Option<Location>) {
        let cycles = Step::Cycles(((at.address - self.here.address) / 4 + 1) as u32);
        self.steps.extend([cycles, Step::Waypoint(Waypoint { at, size: 4, kind, link, target })]);
        self.here = target.unwrap_or(at.after(4));
    }
}

/// The steps that give `ranges`. One that ends at no branch is left out, as if by a filter.
fn retrace(ranges: &[Range]) -> Vec<Step> {
    let place = |range: &Range, address| {
        let isa = match range.isa {
            isa::Isa::A64 => Isa::A64,
            isa::Isa::A32 => Isa::A32,
            isa::Isa::T32 => Isa::T32,
        };
        Location { address, isa }
    };
    let (mut steps, mut expected) = (Vec::new(), None);
    for (range, next) in ranges.iter().zip(&ranges[1..]) {
        let (start, class, size) = (place(range, range.start), range.last.class, range.last.size);
        if !class.is_branch() {
            continue;
        }
        if expected != Some(start) {
            let context = Context { aarch64: range.context.aarch64, ..Context::AARCH64 };
            steps.extend(expected.map(|_| Step::TraceOff));
            steps.push(Step::TraceOn { at: start, context });
        }
        let at = place(range, range.end - u64::from(size));
        let kind = match class {
            Class::Jump | Class::Call => WaypointKind::Direct,
            _ => WaypointKind::Indirect,
        };
        let target = (range.outcome == Outcome::Taken).then(|| place(next, next.start));
        let waypoint = Waypoint { at, size, kind, link: class.links(), target };
        steps.extend([Step::Cycles(range.instructions), Step::Waypoint(waypoint)]);
        expected = Some(target.unwrap_or(at.after(size)));
    }
    steps
}
