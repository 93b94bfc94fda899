//! Random programs under random configurations decode to what ran, however they are fed.

use cstrace_decode::etm3::{Config, Decoder, Interpreter, Parser, Registers};
use cstrace_decode::{
    BlockCache, Cause, Checks, Event, Input, Memory, Outcome, Policy, Recovery, Sink, Summary,
    Transfer, Vector,
};
use cstrace_encode::program::{Execution, Options, Truth};
use cstrace_encode::{self as encode, Delivery, Step};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::common::{
    Events, Processes, Remembered, Small, Sums, assert_same, cut, lose_code, seeded,
};

struct Case {
    run: Execution,
    unit: encode::etm3::Config,
    config: Config,
    stream: Vec<u8>,
}

impl Case {
    fn new(seed: u64, data: bool) -> Self {
        let options = Options { data, ..Options::random(seed).for_etm3() };
        let run = Execution::random(seed, &options);
        let unit = encode::etm3::Config::random(seed, &options);
        let encode::etm3::Registers { cr, ccer, idr, .. } = unit.registers();
        let config = Config::new(Registers { cr, idr, ccer }, unit.core);
        Self { stream: encode::etm3::encode(&unit, &run.steps, Some(seed)), run, unit, config }
    }

    fn decode_in<'a, S: Sink + Default>(
        &self,
        pieces: impl IntoIterator<Item = &'a [u8]>,
        policy: Policy,
        cache: &mut BlockCache<dyn Memory + '_>,
    ) -> S {
        let (mut decoder, mut sink) = (Decoder::new(&self.config, policy), S::default());
        pieces.into_iter().for_each(|piece| _ = decoder.decode(piece, cache, &mut sink));
        decoder.finish(cache, &mut sink);
        sink
    }

    fn events(&self) -> Events {
        self.decode_in([&self.stream[..]], Policy::default(), &mut Processes::cache(&self.run))
    }

    /// With the walker alone: no fused loop, and no edge is ever in the cache.
    fn decode_slowly(&self, policy: Policy) -> Events {
        let mut parser = Parser::new(&self.config, policy.recovery);
        let mut interpreter = Interpreter::new(&self.config, policy);
        let mut input = Input { bytes: &self.stream, offset: 0 };
        let (mut cache, mut events) = (Processes::cache(&self.run), Events::new());
        while let Some(parsed) = parser.next(&mut input).or_else(|| parser.finish()) {
            cache.clear();
            interpreter.packet(parsed.offset, parsed.packet);
            interpreter.drain(&mut cache, &mut events);
        }
        interpreter.finish(input.offset);
        interpreter.drain(&mut cache, &mut events);
        events
    }
}

/// What the encoder's truth and the decoder's events both tell.
#[derive(Clone, Debug, PartialEq)]
enum Fact {
    TraceOn,
    Range { start: u64, end: u64, instructions: u32, isa: String, taken: bool, id: Option<u32> },
    Exception(Vector, Option<u64>),
    Overflow,
    Timestamp(u64),
    Trigger,
    Unexpected(Event),
}

fn ran(case: &Case) -> Vec<Fact> {
    let fact = |truth: &Truth| match *truth {
        Truth::TraceOn => Fact::TraceOn,
        Truth::Range(range) => Fact::Range {
            start: range.start,
            end: range.end,
            instructions: range.instructions,
            isa: format!("{:?}", range.isa),
            taken: range.taken_branch,
            id: (case.unit.context_id_bytes != 0).then_some(range.context.context_id),
        },
        Truth::Exception { cause, return_address } => {
            let vector = match cause {
                encode::Cause::Call => Vector::Call,
                encode::Cause::Irq => Vector::Irq,
                encode::Cause::Fiq => Vector::Fiq,
                encode::Cause::DataFault => Vector::DataFault,
                encode::Cause::Vector(number) => Vector::M(number),
                other => panic!("random runs have no {other:?}"),
            };
            Fact::Exception(vector, return_address)
        }
        Truth::Overflow => Fact::Overflow,
        Truth::Timestamp(time) if case.unit.wide_timestamps => Fact::Timestamp(time),
        Truth::Timestamp(time) => Fact::Timestamp(time % (1 << 48)),
        Truth::Event(_) => Fact::Trigger,
        Truth::Unresolved { .. } => panic!("these protocols have no Q elements"),
    };
    let mut facts: Vec<_> = case.run.truth.iter().map(fact).collect();
    // An overflow is reported only when tracing resumes.
    facts.pop_if(|fact| *fact == Fact::Overflow);
    facts
}

fn decoded(case: &Case) -> Vec<Fact> {
    let (mut facts, mut open, mut latest) = (Vec::new(), None, None);
    for (_, event) in case.events() {
        let fact = match event {
            // ETMv3 has a range for each instruction, and the truth one for each waypoint.
            Event::Range(range) => {
                let (start, before) = match open.take().map(|at| facts.remove(at)) {
                    Some(Fact::Range { start, end, instructions, .. }) => {
                        assert_eq!(end, range.start);
                        (start, instructions)
                    }
                    _ => (range.start, 0),
                };
                open = (!case.config.is_waypoint(range.last.class)).then_some(facts.len());
                Fact::Range {
                    start,
                    end: range.end,
                    instructions: before + range.instructions,
                    isa: format!("{:?}", range.isa),
                    taken: range.outcome == Outcome::Taken,
                    id: range.context.context_id,
                }
            }
            Event::Exception(exception) => {
                open = None;
                Fact::Exception(exception.vector, exception.return_address)
            }
            Event::TraceOn => Fact::TraceOn,
            Event::Gap(gap) if gap.cause == Cause::Overflow => Fact::Overflow,
            Event::Gap(_) => Fact::Unexpected(event),
            // Every sync point repeats the time.
            Event::Timestamp { time, .. } if latest.replace(time) != Some(time) => {
                Fact::Timestamp(time)
            }
            Event::Trigger => Fact::Trigger,
            _ => continue,
        };
        facts.push(fact);
    }
    facts
}

/// The transfers that the trace should hold, with `None` where suppression starts.
fn transfers_made(case: &Case) -> Vec<Option<Transfer>> {
    let encode::etm3::Config { data_addresses, data_values, .. } = case.unit;
    let traced = case.run.steps.iter().filter_map(|step| match step {
        Step::Transfer(made) if data_values || made.address.is_some() => Some(made),
        _ => None,
    });
    let transfer = |made: &encode::Transfer| {
        (made.delivery != Delivery::Suppressed).then(|| Transfer {
            instruction: Some(made.instruction.address),
            direction: Some(match made.direction {
                encode::Direction::Load => cstrace_decode::Direction::Load,
                encode::Direction::Store => cstrace_decode::Direction::Store,
                encode::Direction::FromCoprocessor => cstrace_decode::Direction::FromCoprocessor,
            }),
            size: Some(made.size),
            address: made.address.filter(|_| data_addresses).map(u64::from),
            value: made.value.filter(|_| data_values && made.delivery != Delivery::Filtered),
            big_endian: made.big_endian && data_addresses,
            failed: made.value.is_none() && data_values,
            out_of_order: matches!(made.delivery, Delivery::Late(_)) && data_values,
        })
    };
    let mut transfers: Vec<_> = traced.map(transfer).collect();
    transfers.dedup_by(|a, b| a.is_none() && b.is_none());
    transfers
}

/// [`Sums`] with the cycles added up too.
#[derive(Debug, Default, PartialEq)]
struct Totals(Sums, u64);

impl Sink for Totals {
    fn event(&mut self, offset: u64, event: Event) {
        match event {
            Event::CycleCount(Some(cycles)) => self.1 += u64::from(cycles),
            _ => self.0.event(offset, event),
        }
    }

    fn takes_summaries(&self) -> bool {
        true
    }

    fn takes_totals(&self) -> bool {
        true
    }

    fn summary(&mut self, summary: Summary) {
        self.0.summary(summary);
    }
}

#[test]
fn a_large_cache_changes_nothing() {
    let cases = Vec::from_iter((0..100).map(|seed| Case::new(seed, seed % 4 == 0)));
    let (cache, policy) = (&mut Processes::large_cache(&cases[0].run, 0), Policy::default());
    for case in &cases {
        let (slow, mut totals) = (case.decode_slowly(policy), Totals::default());
        slow.iter().for_each(|&(offset, event)| totals.event(offset, event));
        cache.memory.replace(&case.run);
        assert_eq!(case.decode_in::<Totals>([&case.stream[..]], policy, cache), totals);
        case.decode_in::<Remembered<true>>([&case.stream[..]], policy, cache).assert_is(&slow);
        assert_same(&case.decode_in::<Events>([&case.stream[..]], policy, cache), &slow);
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_trace_decodes_to_what_ran(seed: u64) {
        let case = Case::new(seed, seed % 4 == 0);
        assert_same(&decoded(&case), &ran(&case));
    }

    #[test]
    fn etm3_tells_which_instructions_failed_their_condition(seed: u64) {
        let case = Case::new(seed, true);
        let failed = Vec::from_iter(case.run.steps.iter().filter_map(|step| match *step {
            Step::Instruction { at, passed: false }
            | Step::Waypoint(encode::Waypoint { at, target: None, .. }) => Some(at.address),
            _ => None,
        }));
        let told = Vec::from_iter(case.events().into_iter().filter_map(|(_, event)| match event {
            Event::Range(range) if range.outcome == Outcome::NotTaken => Some(range.start),
            _ => None,
        }));
        assert_same(&told, &failed);
    }

    #[test]
    fn every_cycle_up_to_the_last_waypoint_is_counted(seed: u64) {
        let mut case = Case::new(seed, false);
        let last = case.run.steps.iter().rposition(|step| matches!(step, Step::Waypoint(_)));
        case.run.steps.truncate(last.map_or(0, |last| last + 1));
        case.stream = encode::etm3::encode(&case.unit, &case.run.steps, Some(seed));
        let passed = case.run.steps.iter().map(|step| match *step {
            Step::Cycles(cycles) if case.unit.cycle_accurate => cycles,
            _ => 0,
        });
        let counted = case.events().into_iter().map(|(_, event)| match event {
            Event::CycleCount(cycles) => cycles.unwrap(),
            _ => 0,
        });
        prop_assert_eq!(counted.sum::<u32>(), passed.sum::<u32>());
    }

    #[test]
    fn each_transfer_is_tied_to_its_instruction(seed: u64) {
        let case = Case::new(seed, true);
        let (mut told, mut latest) = (Vec::new(), None);
        for (_, event) in case.events() {
            match event {
                Event::Range(range) => latest = Some(range.start),
                Event::Transfer(transfer) => {
                    prop_assert!(transfer.out_of_order || transfer.instruction == latest);
                    told.push(Some(transfer));
                }
                Event::TransfersSuppressed => told.push(None),
                _ => {}
            }
        }
        let mut made = transfers_made(&case);
        // Late values have no order among themselves, so they go last, sorted.
        for transfers in [&mut told, &mut made] {
            transfers.sort_by_key(|transfer| {
                transfer.filter(|it| it.out_of_order).map(|it| (it.instruction, it.address, it.value))
            });
        }
        assert_same(&told, &made);
    }

    #[test]
    fn cuts_and_fast_paths_change_nothing_even_in_damaged_trace(
        seed: u64,
        changes in prop::collection::vec((any::<Index>(), any::<u8>()), 0..40),
        lengths in prop::collection::vec(1..70usize, 1..9),
        holes: Option<u64>,
    ) {
        let mut case = Case::new(seed, seed % 4 == 0);
        holes.into_iter().for_each(|holes| lose_code(&mut case.run, holes));
        let damage = changes.iter().filter(|_| seed % 3 != 0);
        damage.for_each(|(at, byte)| *at.get_mut(&mut case.stream) = *byte);
        let lenient = Policy { checks: Checks::NONE, recovery: Recovery::NextSyncPacket, ..Policy::default() };
        let policy = if seed % 5 == 0 { lenient } else { Policy::default() };
        let (slow, mut sums) = (case.decode_slowly(policy), Sums::default());
        let mut totals = Totals::default();
        for &(offset, event) in &slow {
            sums.event(offset, event);
            totals.event(offset, event);
        }
        // The later rounds find every edge and stride recorded.
        let (whole, cache) = (&case.stream[..], &mut Processes::cache(&case.run));
        for _ in 0..2 {
            assert_same(&case.decode_in::<Events>([whole], policy, cache), &slow);
            prop_assert_eq!(&case.decode_in::<Totals>([whole], policy, cache), &totals);
            prop_assert_eq!(&case.decode_in::<Sums>([whole], policy, cache), &sums);
            case.decode_in::<Remembered<false>>([whole], policy, cache).assert_is(&slow);
            case.decode_in::<Remembered<true>>([whole], policy, cache).assert_is(&slow);
        }
        let cold = &mut Processes::cache(&case.run);
        prop_assert_eq!(&case.decode_in::<Totals>([whole], policy, cold), &totals);
        assert_same(&case.decode_in::<Events>(cut(whole, &lengths), policy, cache), &slow);
    }

    #[test]
    fn a_full_sink_pauses_the_decoder_and_loses_nothing(seed: u64, room in 1..40usize) {
        let case = Case::new(seed, seed % 4 == 0);
        let (mut decoder, mut cache) = (Decoder::new(&case.config, Policy::default()), Processes::cache(&case.run));
        let (mut sink, mut events, mut rest) = (Small(Events::new(), room), Events::new(), &case.stream[..]);
        while {
            rest = &rest[decoder.decode(rest, &mut cache, &mut sink)..];
            sink.is_full()
        } {
            prop_assert!(sink.0.len() < room + 64);
            events.append(&mut sink.0);
        }
        events.append(&mut sink.0);
        decoder.finish(&mut cache, &mut events);
        assert_same(&events, &case.events());
    }
}

#[test]
fn a_failed_check_gives_up_late_values_at_once() {
    let policy = Policy { recovery: Recovery::NextSyncPacket, ..Policy::default() };
    let mut given_up = 0;
    for seed in 0..200 {
        let mut case = Case::new(seed, true);
        case.run.images.iter_mut().for_each(|image| image.bytes.rotate_left(8));
        let cache = &mut Processes::cache(&case.run);
        let events: Events = case.decode_in([&case.stream[..]], policy, cache);
        for pair in events.windows(2) {
            if let [(failed, Event::Gap(gap)), (offset, Event::Transfer(transfer))] = pair
                && gap.cause == Cause::WrongImage
                && transfer.out_of_order
            {
                assert_eq!(offset, failed, "seed {seed}");
                given_up += 1;
            }
        }
    }
    assert!(given_up > 0);
}
