//! ETMv3 and PTM through the commands, and beside OpenCSD.

use std::fs;
use std::path::Path;

use cstrace_encode::containers::elf::Elf;
use cstrace_encode::containers::perf::{Cpu, Mode, Origin, PerfData};
use cstrace_encode::containers::save;
use cstrace_encode::containers::snapshot::{self, Buffer, Core, Dump, Format};
use cstrace_encode::etm3::{self, Config};
use cstrace_encode::program::{Execution, Machine, Options};
use cstrace_encode::{Delivery, Step, Waypoint, WaypointKind, frames};
use serde_json::Value;

use crate::Shell;
use crate::listings::has_lines;

const DATA: Config = Config { data_addresses: true, data_values: true, ..Config::CORTEX_R };

fn options(machine: Machine) -> Options {
    Options::new(machine).for_etm3()
}

/// A shell whose folder `etm` is a snapshot of `run`. No instruction in it is cancelled, since
/// OpenCSD 1.3.3 would list that all the same.
fn traced(config: &Config, run: &Execution) -> Shell {
    let bytes = frames::format(config.trace_id, &etm3::encode(config, &run.steps, None));
    let dumps = run.images.iter().map(|image| Dump::new(image.address, image.bytes.clone()));
    let buffer =
        Buffer { format: Format::Coresight, bytes, cores: vec![Core::etm3(config, dumps)] };
    let shell = Shell::new();
    save(shell.path("etm"), &snapshot::files(&[buffer])).unwrap();
    shell
}

#[test]
fn perf_data_of_either_protocol_gives_what_ran() {
    let run = Execution::random(1, &Options { exceptions: false, ..options(Machine::AArch32) });
    let (main, elf) = (Origin::process(42), Elf::new(run.images[0].address, &run.images[0].bytes));
    for config in [Config::ETM3, Config { return_stack: true, ..Config::PTM }] {
        let trace = frames::format(config.trace_id, &etm3::encode(&config, &run.steps, None));
        let file = PerfData::new(Mode::PerThread, &[Cpu::etm3(0, &config)])
            .comm(main, "program")
            .mmap2(main, elf.pages(), Elf::FIRST_PAGE, "/program")
            .itrace_start(main)
            .trace(main, &trace, 0)
            .finish();
        let shell = Shell::new();
        fs::write(shell.path("perf.data"), file).unwrap();
        fs::write(shell.path("program"), elf.finish()).unwrap();
        let ran = shell.run("check --json --strict --symfs .");
        let totals: Value = serde_json::from_str(&ran.out).unwrap();
        let instructions: u32 = run.ranges().map(|range| range.instructions).sum();
        assert_eq!((ran.status, &totals["instructions"]), (0, &instructions.into()), "{ran:?}");
    }
}

#[test]
fn data_trace_is_described_listed_and_printed() {
    let run = Execution::random(1, &Options { data: true, ..options(Machine::RealTime) });
    let shell = traced(&DATA, &run);
    assert!(has_lines(
        &shell.run("info etm").out,
        &["ETMv3.3 Cortex-R4 R profile, data addresses, data values"]
    ));
    assert!(has_lines(&shell.run("packets etm").out, &["A-sync", "I-sync TraceOn", "Data at 0x"]));
    assert!(has_lines(&shell.run("script etm").out, &["load [0x", "suppressed"]));

    let made = run.steps.iter().filter_map(|step| match step {
        Step::Transfer(made) if made.delivery == Delivery::InOrder => {
            Some([made.instruction.address as u32, made.address?, made.value?])
        }
        _ => None,
    });
    let out = shell.run("script etm --json").out;
    let printed = out.lines().filter_map(|line| {
        let line: Value = serde_json::from_str(line).unwrap();
        let number = |name: &str| u32::from_str_radix(&line[name].as_str()?[2..], 16).ok();
        let numbers = [number("instruction")?, number("address")?, number("value")?];
        (line["out_of_order"] == false).then_some(numbers)
    });
    assert_eq!(Vec::from_iter(printed), Vec::from_iter(made));
}

#[test]
fn etm4_options_that_are_not_decoded_are_refused_by_name() {
    for (configr, name) in [(0x6, "INSTP0"), (0x700, "COND"), (0x1_0006, "DA"), (0x2_0006, "DV")] {
        let registers = cstrace_decode::etm4::Registers { configr, ..Default::default() };
        let error = cstrace_decode::etm4::Config::new(registers, "Cortex-R52").unwrap_err();
        assert!(error.to_string().contains(&format!("not supported (TRCCONFIGR.{name},")));
    }
}

/// What `select` takes from each line of OpenCSD's listing, and of ours.
fn listings(shell: &Shell, flags: &str, select: fn(&str) -> Option<&str>) -> [Vec<String>; 2] {
    let flags = format!("-ss_dir etm -logstdout {flags}");
    [shell.run_as(Path::new("trc_pkt_lister"), &flags), shell.run(&format!("lister {flags}"))]
        .map(|ran| ran.out.lines().filter_map(select).map(str::to_owned).collect())
}

/// Returns how many lines there are.
fn assert_same([theirs, ours]: [Vec<String>; 2], seed: u64) -> usize {
    let difference =
        theirs.iter().zip(&ours).enumerate().find(|(_, (theirs, ours))| theirs != ours);
    assert_eq!((difference, ours.len()), (None, theirs.len()), "seed {seed}");
    ours.len()
}

#[test]
#[ignore = "needs OpenCSD's trc_pkt_lister"]
fn opencsd_finds_the_same_instructions_in_our_traces() {
    let mut compared = 0;
    for seed in 0..40 {
        let options = Options { processes: 1, ..Options::random(seed).for_etm3() };
        let config = Config::random(seed, &options);
        let mut run = Execution::random(seed, &options);
        // OpenCSD changes instruction set at a BLX that fails its condition, so stop before one.
        let is_untaken_call = |step: &Step| {
            matches!(
                step,
                Step::Waypoint(Waypoint {
                    kind: WaypointKind::Direct,
                    link: true,
                    target: None,
                    ..
                })
            )
        };
        if options.machine != Machine::Microcontroller {
            run.steps.truncate(run.steps.iter().position(is_untaken_call).unwrap_or(usize::MAX));
        }
        let shell = traced(&config, &run);
        let ranges = listings(&shell, "-decode_only", |line| {
            Some(line.split_once("exec range=")?.1.split_once(" num_i")?.0)
        });
        compared += assert_same(ranges, seed);
    }
    assert!(compared > 10_000, "{compared}");
}

#[test]
#[ignore = "needs OpenCSD's trc_pkt_lister"]
fn opencsd_finds_the_same_data_packets() {
    for seed in 0..10 {
        let mut run =
            Execution::random(seed, &Options { data: true, ..options(Machine::RealTime) });
        // OpenCSD loses its place at an address with a zero value, and at an untraced value with
        // no address.
        for step in &mut run.steps {
            if let Step::Transfer(transfer) = step {
                transfer.value = transfer.value.map(|value| value | 1);
                if transfer.value.is_none() {
                    transfer.delivery = Delivery::Late(0);
                } else if transfer.delivery == Delivery::Filtered {
                    transfer.address = transfer.address.map(|address| address.wrapping_mul(3));
                }
            }
        }
        let packets = listings(&traced(&DATA, &run), "", |line| {
            Some(line.split_once("ID:10;")?.1.split_once('\t')?.1.split_once(" : ")?.0)
        });
        assert!(assert_same(packets, seed) > 1000);
    }
}
