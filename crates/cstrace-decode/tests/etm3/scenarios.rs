//! Packets written out byte by byte, for what random programs never do.

use cstrace_decode::etm3::{Config, Decoder, Registers};
use cstrace_decode::{BlockCache, Event, Policy, Regions};

use crate::common::Events;

const ETM: Registers = Registers { cr: 0, idr: 0x410c_f250, ccer: 0x3440_0000 };
const DATA: Registers = Registers { cr: 0xc, ..ETM };
const PTM: Registers = Registers { cr: 0, idr: 0x411c_f312, ccer: 0x34c0_0000 };

/// An A-sync, and a periodic I-sync at 0x1000 in A32.
const ETM_START: &str = "00 00 00 00 00 80  08 01 00 10 00 00";
const PTM_START: &str = "00 00 00 00 00 80  08 00 10 00 00 01";

const NOP: u32 = 0xe320_f000;
const BX_LR: u32 = 0xe12f_ff1e;
const LDR: u32 = 0xe59c_0000;
const LDRD: u32 = 0xe1cc_00d0;
const SWP: u32 = 0xe10c_0091;
const UDF: u32 = 0xe7f0_00f0;
const DMB: u32 = 0xf57f_f05f;

/// The events of `trace` for `code` at 0x1000, less those that every trace has.
fn events(registers: Registers, code: &[u32], trace: &[&str]) -> Vec<String> {
    let code = Vec::from_iter(code.iter().flat_map(|opcode| opcode.to_le_bytes()));
    let bytes = trace.iter().flat_map(|packets| packets.split_whitespace());
    let bytes = Vec::from_iter(bytes.map(|byte| u8::from_str_radix(byte, 16).unwrap()));
    let mut decoder = Decoder::new(&Config::new(registers, "Cortex-A7"), Policy::default());
    let mut cache = BlockCache::new(Regions::from_iter([(0x1000, &code[..])]));
    let mut events = Events::new();
    decoder.decode(&bytes, &mut cache, &mut events);
    decoder.finish(&mut cache, &mut events);
    let shown = events.into_iter().filter_map(|(_, event)| match event {
        Event::Context { context, .. } if context == Default::default() => None,
        Event::GapEnd { .. } | Event::TraceEnd => None,
        _ => Some(event.to_string().replace(" A32", "")),
    });
    shown.collect()
}

#[test]
fn a_cancelled_instruction_takes_its_data_and_its_branch_with_it() {
    let abort = "89 80 80 80 48 38";
    assert_eq!(
        events(DATA, &[NOP, LDR], &[ETM_START, "88  26 80 80 80 80 02 07", abort]),
        ["0x1000..0x1004 x1", "exception DataFault from 0x1004 to 0x10"]
    );
    assert_eq!(
        events(ETM, &[BX_LR], &[ETM_START, "84 76 11", abort]),
        ["exception DataFault from 0x1000 to 0x10"]
    );
}

#[test]
fn an_undefined_instruction_is_an_exception_and_no_gap() {
    let expected = ["0x1000..0x1004 x1", "exception Trap from 0x1004 to 0x4"];
    assert_eq!(events(ETM, &[NOP, UDF], &[ETM_START, "88  83 80 80 80 48 12"]), expected);
    assert_eq!(events(PTM, &[NOP, UDF], &[PTM_START, "72 03  83 80 80 80 48 12"]), expected);
}

#[test]
fn the_old_exception_form_leaves_the_kind_to_the_vector() {
    assert_eq!(
        events(ETM, &[NOP], &[ETM_START, "84  85 80 80 80 80"]),
        ["0x1000..0x1004 x1", "exception Call from 0x1004 to 0x8"]
    );
}

#[test]
fn only_the_last_of_several_branch_packets_counts() {
    assert_eq!(
        events(ETM, &[BX_LR, NOP, NOP], &[ETM_START, "84 03 05 84"]),
        ["0x1000..0x1004 x1 return", "0x1008..0x100c x1"]
    );
}

#[test]
fn a_change_of_state_is_no_exception() {
    let expected = ["0x1000..0x1004 x1 return", "context EL2 Non-secure AArch32"];
    assert_eq!(events(ETM, &[BX_LR], &[ETM_START, "84  81 90 80 80 48 81 20"]), expected);
    assert_eq!(events(PTM, &[BX_LR], &[PTM_START, "81 50 81 20"]), expected);
}

#[test]
fn a_wrong_image_is_a_gap() {
    // A branch after an instruction that is none, and a periodic I-sync somewhere else.
    for contradiction in ["11", "08 01 20 10 00 00"] {
        assert_eq!(
            events(ETM, &[NOP], &[ETM_START, "84", contradiction]),
            ["0x1000..0x1004 x1", "gap wrong-image at 0x1004"]
        );
    }
    // A waypoint update beyond a waypoint.
    assert_eq!(events(PTM, &[BX_LR, NOP], &[PTM_START, "72 03"]), ["gap wrong-image at 0x1000"]);
}

#[test]
fn jazelle_code_is_a_gap() {
    assert_eq!(
        events(ETM, &[BX_LR, NOP], &[ETM_START, "84  81 80 80 80 20  90  83 90 80 80 08  84"]),
        ["0x1000..0x1004 x1 return", "gap unsupported-isa", "0x1004..0x1008 x1"]
    );
}

#[test]
fn a_waypoint_update_splits_a_long_block() {
    assert_eq!(
        events(PTM, &[NOP, NOP, BX_LR], &[PTM_START, "72 03  01"]),
        ["0x1000..0x1008 x2", "0x1008..0x100c x1 return"]
    );
}

#[test]
fn data_barriers_are_waypoints_if_the_ptm_says_so() {
    assert_eq!(
        events(Registers { ccer: PTM.ccer | 1 << 24, ..PTM }, &[DMB, BX_LR], &[PTM_START, "84 01"]),
        ["0x1000..0x1004 x1 barrier", "0x1004..0x1008 x1 return"]
    );
}

#[test]
fn a_timestamp_needs_its_high_bits() {
    let whole = "42 81 81 80 80 80 80 80 80 00";
    assert_eq!(
        events(ETM, &[], &[ETM_START, "42 05", whole, "42 05"]),
        ["timestamp 129", "timestamp 133"]
    );
}

#[test]
fn data_belongs_to_the_latest_instruction_that_moves_any() {
    assert_eq!(
        events(DATA, &[LDR, NOP, LDR], &[ETM_START, "c8  26 80 80 80 80 02 07"])[3..],
        ["load [0x20000000] = 0x00000007 by 0x1000"]
    );
}

#[test]
fn a_swap_loads_and_then_stores() {
    assert_eq!(
        events(DATA, &[SWP], &[ETM_START, "84  26 80 80 80 80 02 07  06 09"])[1..],
        ["load [0x20000000] = 0x00000007 by 0x1000", "store [0x20000000] = 0x00000009 by 0x1000"]
    );
}

#[test]
fn both_words_of_a_late_doubleword_share_a_tag() {
    assert_eq!(
        events(DATA, &[LDRD], &[ETM_START, "84  74 80 80 80 80 02  54  24 07  24 09"])[1..],
        [
            "load [0x20000000] = 0x00000007 by 0x1000 out of order",
            "load [0x20000004] = 0x00000009 by 0x1000 out of order"
        ]
    );
}

#[test]
fn a_value_that_never_comes_leaves_its_address() {
    // The tag is used again, a value has no placeholder, and then the trace overflows.
    let trace = [ETM_START, "84 74 80 80 80 80 02  84 74 10  44 07  08 41 00 10 00 00  24 07"];
    assert_eq!(
        events(DATA, &[LDR, LDR], &trace)[2..],
        [
            "load [0x20000000] by 0x1000 out of order",
            "load [0x20000010] by 0x1004 out of order",
            "gap overflow",
            "trace on"
        ]
    );
}

#[test]
fn a_data_address_is_unknown_until_one_is_whole() {
    assert_eq!(
        events(DATA, &[LDR], &[ETM_START, "84  26 10 07"])[1..],
        ["load = 0x00000007 by 0x1000"]
    );
}

#[test]
fn data_without_code_has_no_instruction() {
    let transfers = ["transfer [0x20000000] = 0x7", "transfer [0x20000004] = 0x9"];
    let packets = "26 80 80 80 80 02 07  06 09";
    let data_only = Registers { cr: DATA.cr | 1 << 20, ..DATA };
    assert_eq!(events(data_only, &[], &["00 00 00 00 00 80  08 01", packets]), transfers);
    let missing = events(DATA, &[LDR], &[ETM_START, "88", packets]);
    assert_eq!(missing[1..], ["gap missing-code at 0x1004", transfers[0], transfers[1]]);
}

#[test]
fn tracing_can_start_during_a_load() {
    let trace = ["00 00 00 00 00 80  08 a1 00 10 00 00 05", "26 80 80 80 80 02 07  84"];
    assert_eq!(
        events(DATA, &[LDR, NOP, NOP], &trace),
        [
            "trace on",
            "0x1000..0x1004 x1",
            "load [0x20000000] = 0x00000007 by 0x1000",
            "0x1008..0x100c x1"
        ]
    );
}

#[test]
fn a_flood_behind_an_instruction_is_not_stored() {
    let mut decoder = Decoder::new(&Config::new(ETM, ""), Policy::default());
    let (mut cache, mut events) = (BlockCache::new(Regions::default()), Events::new());
    let trace = [&[0, 0, 0, 0, 0, 0x80, 8, 1, 0, 0, 0, 0, 0x84], &[0x0c; 1000][..]].concat();
    decoder.decode(&trace, &mut cache, &mut events);
    assert_eq!(events.iter().filter(|(_, event)| *event == Event::Trigger).count(), 1000);
}

#[test]
fn an_atom_in_a_gap_ends_the_transfers_before_it() {
    let (no_code, padding) = ("00 00 00 00 00 80  08 01 00 30 00 00", "66 ".repeat(32));
    let trace = [no_code, "84  26 80 80 80 80 02 07", "84 81 10  84 06 09", &padding];
    let transfers = events(DATA, &[NOP], &trace).into_iter().filter(|it| it.contains("0x2000000"));
    assert_eq!(transfers.count(), 1, "only the first has a known address");
}
