//! Damaged and hostile streams.

use cstrace_decode::etm4::ASYNC;
use cstrace_decode::{Cause, Checks, Event, Policy, Range, Recovery};
use cstrace_encode::etm4::{Config, Writer};
use cstrace_encode::program::{Machine, Options};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::harness::{Case, Events, cut, decode, seeded};
use crate::round_trip::{assert_fast_paths_agree, decode_slowly};

fn ranges(events: &[(u64, Event)], from: usize) -> Vec<Range> {
    let range = |&(offset, event): &(u64, Event)| match event {
        Event::Range(range) if offset >= from as u64 => Some(range),
        _ => None,
    };
    events.iter().filter_map(range).collect()
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn any_bytes_cut_anywhere_give_the_same_events(
        seed: u64,
        changes in prop::collection::vec((any::<Index>(), any::<u8>()), 1..60),
        lengths in prop::collection::vec(1..50usize, 1..5),
        trusting: bool,
    ) {
        let case = Case::new(seed, &Options::random(seed));
        let mut stream = case.stream.clone();
        changes.iter().for_each(|(at, byte)| *at.get_mut(&mut stream) = *byte);
        let lenient = Policy { checks: Checks::NONE, recovery: Recovery::NextSyncPacket, report_with_p0: true, join_source_ranges: true };
        let policy = if trusting { lenient } else { Policy::default() };
        assert_fast_paths_agree(&case, &stream, policy);
        let whole: Events = decode(case.decoder(policy), [&stream[..]], &mut case.cache());
        prop_assert_eq!(decode::<Events>(case.decoder(policy), cut(&stream, &lengths), &mut case.cache()), whole);
    }

    /// Losing the end of a packet makes it swallow the start of the A-sync after it.
    #[test]
    fn the_sync_point_right_after_lost_bytes_is_not_missed(seed: u64, which: Index, lost in 1..12usize) {
        let case = Case::with(seed, &Options::new(Machine::AArch64), |config| {
            (config.sync_period, config.max_speculation) = (Some(256), 0);
        });
        let syncs: Vec<_> = memchr::memmem::find_iter(&case.stream, &ASYNC).skip(1).collect();
        prop_assume!(!syncs.is_empty());
        let sync = *which.get(&syncs);
        let damaged = [&case.stream[..sync - lost], &case.stream[sync..]];
        let fresh = ranges(&case.decode::<Events>([&case.stream[sync..]]), 0);
        prop_assert!(ranges(&case.decode::<Events>(damaged), sync - lost).ends_with(&fresh));
    }
}

#[test]
fn a_flood_behind_an_uncommitted_atom_is_not_stored() {
    let mut case = Case::new(1, &Options::new(Machine::AArch64));
    case.config = Config { max_speculation: 32, ..Config::ETM4 };
    let mut trace = Writer::new(&case.config);
    trace.start(0x1000, cstrace_encode::Context::AARCH64).atoms("E");
    (0..100_000).for_each(|_| _ = trace.event(1));

    let mut events = Events::new();
    case.decoder(Policy::default()).decode(trace.bytes(), &mut case.cache(), &mut events);
    let gave_up = |&&(_, event): &&(u64, Event)| matches!(event, Event::Gap(gap) if gap.cause == Cause::Unresolved);
    assert!(events.iter().find(gave_up).is_some_and(|&(offset, _)| offset < 5000));
}

#[test]
fn a_flood_between_atoms_comes_out_as_it_goes_in() {
    let mut case = Case::new(1, &Options::new(Machine::AArch64));
    case.config = Config { timestamps: true, ..Config::ETM4 };
    let mut trace = Writer::new(&case.config);
    trace.start(0x1000, cstrace_encode::Context::AARCH64).exception(14, 0x1000);
    (0..50_000).for_each(|time| _ = trace.event(1).timestamp(time));
    for (report_with_p0, held) in [(false, 0), (true, 4096)] {
        let mut events = Events::new();
        let policy = Policy { report_with_p0, ..Policy::default() };
        case.decoder(policy).decode(trace.bytes(), &mut case.cache(), &mut events);
        assert_eq!(events.len(), 3 + 100_000 - held);
    }
}

#[test]
fn a_t32_address_stays_one_after_it_was_once_run_as_a64() {
    use cstrace_encode::{Context, Isa, Location};

    let mut case = Case::new(1, &Options::new(Machine::AArch64));
    case.config = Config::ETM4;
    case.run.images[0].address = 0x1000;
    let (mut trace, thumb) = (Writer::new(&case.config), Location::new(0x1002, Isa::T32));
    trace.start(0x1000, Context::AARCH64).atoms("E");
    trace.trace_on().address(thumb).atoms("E");
    trace.trace_on().address(thumb).context(Context { aarch64: false, ..Context::AARCH64 });
    let stream = trace.atoms("E").bytes();
    assert_eq!(
        case.decode::<Events>(stream.chunks(1)),
        decode_slowly(&case, stream, Policy::default())
    );
}
