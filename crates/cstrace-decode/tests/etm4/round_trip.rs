//! Random programs under random configurations decode to what ran, however they are fed.

use cstrace_decode::etm4::{Input, Interpreter, Packet, Parser};
use cstrace_decode::{BlockCache, Cause, Event, Outcome, Policy, Sink};
use cstrace_encode::program::{Options, Truth};
use proptest::prelude::*;

use crate::common::{Processes, Remembered, Small, Sums, assert_same, lose_code};
use crate::harness::{Case, Events, cut, decode, decoder_config, seeded};

/// What the encoder's truth and the decoder's events both tell.
#[derive(Clone, Debug, PartialEq)]
enum Fact {
    TraceOn,
    Range {
        start: u64,
        end: u64,
        instructions: u32,
        isa: String,
        taken: bool,
        level: String,
        id: Option<u32>,
    },
    Exception {
        number: u16,
        return_address: Option<u64>,
    },
    Q(Option<u32>),
    Overflow,
    Timestamp(u64),
    Event(u8),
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
            level: format!("EL{}", range.context.exception_level),
            id: case.config.context_id.then_some(range.context.context_id),
        },
        Truth::Exception { cause, return_address } => {
            Fact::Exception { number: cstrace_encode::etm4::exception_type(cause), return_address }
        }
        Truth::Unresolved { instructions, .. } => Fact::Q(instructions),
        Truth::Overflow => Fact::Overflow,
        Truth::Timestamp(time) => Fact::Timestamp(time),
        Truth::Event(events) => Fact::Event(events),
    };
    without_repeated_times(case.run.truth.iter().map(fact))
}

fn decoded(case: &Case) -> Vec<Fact> {
    let events: Events = case.decode([&case.stream[..]]);
    let fact = |&(offset, event): &(u64, Event)| {
        Some(match event {
            Event::TraceOn => Fact::TraceOn,
            // A Q element with no branch inside has only one path.
            Event::Range(range) if case.stream[offset as usize] >> 4 == 0xa => {
                Fact::Q(Some(range.instructions))
            }
            Event::Range(range) => Fact::Range {
                start: range.start,
                end: range.end,
                instructions: range.instructions,
                isa: format!("{:?}", range.isa),
                taken: range.outcome == Outcome::Taken,
                level: range.context.to_string()[..3].to_owned(),
                id: range.context.context_id,
            },
            Event::Exception(exception) => Fact::Exception {
                number: exception.number,
                return_address: exception.return_address,
            },
            Event::Gap(gap) => match gap.cause {
                Cause::Elided { instructions, .. } => Fact::Q(instructions),
                Cause::Overflow => Fact::Overflow,
                _ => Fact::Unexpected(event),
            },
            Event::Timestamp { time, .. } => Fact::Timestamp(time),
            Event::Numbered(events) => Fact::Event(events),
            _ => return None,
        })
    };
    without_repeated_times(events.iter().filter_map(fact))
}

/// Every sync point repeats the time.
fn without_repeated_times(facts: impl Iterator<Item = Fact>) -> Vec<Fact> {
    let mut latest = None;
    facts
        .filter(
            |fact| !matches!(*fact, Fact::Timestamp(time) if latest.replace(time) == Some(time)),
        )
        .collect()
}

/// Decodes with the walker alone: no fused loop, and no edge is ever in the cache.
pub fn decode_slowly(case: &Case, stream: &[u8], policy: Policy) -> Events {
    let config = decoder_config(&case.config);
    let (mut parser, mut interpreter) =
        (Parser::new(&config, policy.recovery), Interpreter::new(&config, policy));
    let (mut input, mut cache, mut events) =
        (Input { bytes: stream, offset: 0 }, case.cache(), Events::new());
    while let Some(parsed) = parser.next(&mut input).or_else(|| parser.finish()) {
        cache.clear();
        interpreter.packet(parsed.offset, parsed.packet);
        interpreter.drain(&mut cache, &mut events);
    }
    interpreter.finish(input.offset);
    interpreter.drain(&mut cache, &mut events);
    events
}

/// Checks that each fast form of the walker gives what the walker gives.
pub fn assert_fast_paths_agree(case: &Case, stream: &[u8], policy: Policy) {
    assert_fast_paths_agree_in(&mut case.cache(), case, stream, policy);
}

fn assert_fast_paths_agree_in(
    cache: &mut BlockCache<Processes>,
    case: &Case,
    stream: &[u8],
    policy: Policy,
) {
    let slow = decode_slowly(case, stream, policy);
    let mut sums = Sums::default();
    slow.iter().for_each(|&(offset, event)| sums.event(offset, event));
    // The second round finds every edge and stride recorded.
    for _ in 0..2 {
        assert_eq!(decode::<Sums>(case.decoder(policy), [stream], cache), sums);
        assert_same(&decode::<Events>(case.decoder(policy), [stream], cache), &slow);
        decode::<Remembered<false>>(case.decoder(policy), [stream], cache).assert_is(&slow);
        decode::<Remembered<true>>(case.decoder(policy), [stream], cache).assert_is(&slow);
    }
}

#[test]
fn a_large_cache_changes_nothing_even_where_trace_is_damaged() {
    let cases = Vec::from_iter((0..200).map(|seed| Case::new(seed, &Options::random(seed))));
    let cache = &mut Processes::large_cache(&cases[0].run, 0);
    for (case, number) in cases.iter().zip(0..) {
        let mut stream = case.stream.clone();
        stream.iter_mut().step_by(301).skip(1).take(number % 3).for_each(|byte| *byte ^= 1);
        cache.memory.replace(&case.run);
        assert_fast_paths_agree_in(cache, case, &stream, Policy::default());
    }
}

#[test]
fn the_return_stack_is_the_same_where_only_some_blocks_have_strides() {
    for seed in 0..6 {
        let case = Case::with(seed, &Options::random(seed), |config| config.return_stack = true);
        let mut caches = [case.cache(), Processes::large_cache(&case.run, 64)];
        let mut decoders = [(); 2].map(|()| case.decoder(Policy::default()));
        for piece in case.stream.repeat(2).chunks(97) {
            for (decoder, cache) in decoders.iter_mut().zip(&mut caches) {
                decoder.decode(piece, cache, &mut Events::default());
            }
            assert!(decoders[0] == decoders[1], "seed {seed}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn a_trace_decodes_to_what_ran(seed: u64) {
        let case = Case::new(seed, &Options::random(seed));
        assert_same(&decoded(&case), &ran(&case));
    }

    #[test]
    fn skipping_the_path_leaves_every_other_packet(seed: u64) {
        let case = Case::new(seed, &Options::random(seed));
        let others = |skips: bool| {
            let mut parser = Parser::new(&decoder_config(&case.config), Policy::default().recovery);
            let mut input = Input { bytes: &case.stream, offset: 0 };
            let packets = std::iter::from_fn(|| {
                if skips {
                    parser.skip_path(&mut input);
                }
                parser.next(&mut input).map(|parsed| (parsed.offset, parsed.packet))
            });
            let is_path = |packet: &Packet| matches!(packet, Packet::Atoms(_) | Packet::Address { context: None, .. });
            Vec::from_iter(packets.filter(|(_, packet)| !is_path(packet)))
        };
        assert_same(&others(true), &others(false));
    }

    #[test]
    fn cuts_change_nothing(seed: u64, lengths in prop::collection::vec(1..70usize, 1..9)) {
        let case = Case::new(seed, &Options::random(seed));
        let whole: Events = case.decode([&case.stream[..]]);
        assert_same(&case.decode::<Events>(cut(&case.stream, &lengths)), &whole);
    }

    #[test]
    fn fast_paths_agree_with_the_walker(seed: u64, report_with_p0: bool, speculates: bool, lacks_code: bool) {
        let mut case = Case::with(seed, &Options::random(seed), |config| {
            if !speculates {
                (config.max_speculation, config.commits_in_cycle_counts) = (0, false);
            }
        });
        if lacks_code {
            lose_code(&mut case.run, seed);
        }
        assert_fast_paths_agree(&case, &case.stream, Policy { report_with_p0, ..Policy::default() });
    }

    #[test]
    fn a_full_sink_pauses_the_decoder_and_loses_nothing(seed: u64, room in 1..40usize, lacks_code: bool) {
        let mut case = Case::new(seed, &Options::random(seed));
        if lacks_code {
            lose_code(&mut case.run, seed);
        }
        let (mut decoder, mut cache) = (case.decoder(Policy::default()), case.cache());
        let (mut sink, mut events, mut rest) = (Small(Events::new(), room), Events::new(), &case.stream[..]);
        loop {
            rest = &rest[decoder.decode(rest, &mut cache, &mut sink)..];
            let paused = sink.is_full();
            prop_assert!(sink.0.len() < room + 64, "{} events after the pause", sink.0.len() - room);
            events.append(&mut sink.0);
            if !paused {
                break;
            }
        }
        decoder.finish(&mut cache, &mut events);
        assert_same(&events, &case.decode::<Events>([&case.stream[..]]));
    }
}
