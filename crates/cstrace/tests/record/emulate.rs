//! Emulated recordings, held against QEMU's own log of each instruction.

use std::collections::BTreeSet;
use std::fs;

use cstrace::Event;
use cstrace::decode::Range;
use cstrace::decode::isa::Class;

use crate::oracle::{Program, Trace};
use crate::{Ended, command_in};

const STATIC: &str = "aarch64-linux-gnu-gcc -static";
const ARM: [&str; 2] = ["arm-linux-gnueabihf-gcc -mthumb", "arm-linux-gnueabihf-gcc -marm -static"];

#[test]
fn what_only_hardware_can_do_is_refused() {
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("script"), "").unwrap();
    for (options, reason) in [
        ("--kernel", "has no kernel"),
        ("--all", "runs only the command"),
        ("--vmid 1", "no virtual machines"),
        ("--security secure", "no Secure state"),
        ("--sink trbe", "--emulate=ete"),
        ("--cpu 48", "--cpu 0-47"),
    ] {
        let line = format!("cstrace record --emulate {options} ./script");
        Ended::of(&mut command_in(home.path(), &line)).fails_with(reason);
    }
}

#[test]
fn an_emulator_that_a_signal_ends_at_once_is_not_blamed() {
    let mock = crate::mock::Mock::linux_6_1();
    mock.script("program", "");
    let program = cstrace::encode::containers::elf::Elf::new(0x1000, &[0; 4]);
    fs::write(mock.root().join("program"), program.finish()).unwrap();
    for (end, cause) in [("exit 1", "did not load the plugin"), ("kill $$", "SIGTERM")] {
        mock.script("qemu", &format!("[ $1 = --version ] && echo qemu version 7.2.0 || {end}"));
        let line = "cstrace record --emulate --qemu ./qemu ./program";
        Ended::of(&mut command_in(mock.root(), line)).fails_with(cause);
    }
}

#[test]
#[ignore = "needs QEMU and a cross compiler"]
fn options_of_detail_change_the_trace_and_not_what_it_says() {
    let program = Program::build("phases", STATIC);
    let log = program.log("", "");
    let record = |options| {
        let (ended, trace) = program.record(options, "");
        assert_eq!(ended.ok().out.lines().count(), 3);
        trace.assert_is(&log, options);
        trace
    };
    let timestamps = |trace: &Trace| trace.count(|event| matches!(event, Event::Timestamp { .. }));
    let has_ids = |trace: &Trace| trace.ranges().all(|range| range.context.context_id.is_some());
    let plain = record("--user");
    assert!(has_ids(&plain) && !has_ids(&record("--context-id=off")));
    assert_eq!(timestamps(&record("--timestamps=off")), 0);
    assert!(timestamps(&record("--timestamps=64")) > 5 * timestamps(&plain));
    for larger in
        ["--no-return-stack", "--branch-broadcast", "--sync-period 256", "--buffer-size 4K"]
    {
        assert!(record(larger).bytes > plain.bytes, "{larger}");
    }
    for other in ["--emulate=ete", "--emulate=ete --sink tmc_etr0", "--cpu 5"] {
        record(other);
    }
    assert!(program.run("cstrace check").ok().out.contains('5'));
    assert!(program.run("cstrace info").ok().err.contains("synthetic"));

    let counts = |trace: Trace| -> Vec<u32> {
        let count =
            |event: &Event| if let Event::CycleCount(cycles) = event { *cycles } else { None };
        trace.events.iter().filter_map(count).collect()
    };
    assert!(counts(plain).is_empty());
    assert_eq!(counts(record("--cycles=1")).iter().sum::<u32>() as usize, log.len());
    assert!(counts(record("--cycles")).iter().min() >= Some(&256));
}

#[test]
#[ignore = "needs QEMU and a cross compiler"]
fn filters_keep_exactly_what_they_name() {
    let program = Program::build("phases", STATIC);
    let log = program.log("", "");
    let [first, compare, last] = ["first", "compare", "last"].map(|name| program.symbol(name));
    let check = |options: &str, keep: &mut dyn FnMut(&u64) -> bool| {
        let expected: Vec<_> = log.iter().copied().filter(keep).collect();
        program.record(options, "").1.assert_is(&expected, options);
    };
    check("--only first --only last", &mut |at| first.contains(at) || last.contains(at));
    check("--exclude compare", &mut |at| !compare.contains(at));
    let tail = first.start + 8..first.end;
    check(&format!("--only {:#x}-{:#x}", tail.start, tail.end), &mut |at| tail.contains(at));
    check(&format!("--only {:#x}-{:#x}@./phases", tail.start, tail.end), &mut |at| {
        tail.contains(at)
    });

    // A trace unit stops at the next waypoint, and `last` has only its return.
    let window = |mut on: bool, start: u64, stop: u64| {
        move |&at: &u64| {
            let traced = on || at == start;
            on = traced && at != stop;
            traced
        }
    };
    check("--start-at last", &mut window(false, last.start, 0));
    check("--stop-at last", &mut window(true, 0, last.end - 4));
    check("--start-at first --stop-at last", &mut window(false, first.start, last.end - 4));
}

#[test]
#[ignore = "needs QEMU and a cross compiler"]
fn a_snapshot_is_the_end_and_strobing_is_windows() {
    let program = Program::build("phases", STATIC);
    let log = program.log("", "");
    let (_, trace) = program.record("--snapshot --buffer-size 4K --branch-broadcast", "");
    assert!((2048..=4096).contains(&trace.bytes), "{}", trace.bytes);
    trace.assert_is(&log[log.len() - trace.addresses().len()..], "snapshot");

    let (_, trace) = program.record("--autofdo=2", "");
    let (mut rest, mut windows) = (&log[..], 0);
    for events in trace.events.split(|event| *event == Event::TraceOn) {
        let ranges = events
            .iter()
            .filter_map(|it| if let Event::Range(range) = it { Some(range) } else { None });
        let window: Vec<_> = ranges.flat_map(|range| (range.start..range.end).step_by(4)).collect();
        if !window.is_empty() {
            let found = rest.windows(window.len()).position(|piece| piece == window).unwrap();
            (rest, windows) =
                (&rest[found + window.len()..], windows + usize::from(window.len() > 4900));
        }
    }
    let share = trace.addresses().len() as f64 / log.len() as f64;
    assert!(windows >= 2 && (0.2..0.33).contains(&share), "{windows} windows, {share}");
}

#[test]
#[ignore = "needs QEMU and a cross compiler"]
fn shared_libraries_are_followed_filtered_and_kept() {
    let program = Program::build("phases", "aarch64-linux-gnu-gcc");
    let log = program.log("", "");
    let (_, all) = program.record("--sysroot /usr/aarch64-linux-gnu", "");
    all.assert_is(&log, "dynamic");
    let [inside, outside] = ["--only", "--exclude"]
        .map(|option| program.record(&format!("{option} libc.so.6"), "").1.addresses());
    let library = *inside.iter().min().unwrap()..=*inside.iter().max().unwrap();
    assert!((inside, outside) == log.iter().partition(|at| library.contains(at)));
    let (_, trace) = program.record("--only compare --only qsort@libc.so.6", "");
    assert_eq!(trace.ranges().map(|range| range.image).collect::<BTreeSet<_>>().len(), 2);

    program.run("cstrace record --emulate --sysroot . ./phases").fails_with("give --sysroot");
    program
        .run("cstrace record --emulate --qemu ./absent ./phases")
        .fails_with("apt install qemu-user");
    fs::remove_file(program.home().join("phases")).unwrap();
    program.run("cstrace check --strict perf.data.old").ok();
}

#[test]
#[ignore = "needs QEMU and a cross compiler"]
fn arm_and_thumb_programs_are_exact() {
    for compiler in ARM {
        let program = Program::build("phases", compiler);
        program.record("", "").1.assert_is(&program.log("", ""), compiler);
    }
}

/// Signals, threads and the like, with the QEMU that `options` name.
fn check_events(compiler: &str, options: &str) {
    let program = Program::build("events", compiler);
    let (counted, faulting) = (program.symbol("counted").start, program.symbol("faulting").start);
    for (what, threads) in [("threads", 4), ("timer", 1), ("fork", 2), ("recover", 1)] {
        let (ended, trace) = program.record(options, what);
        let calls = trace.ranges().filter(|range| range.start == counted).count();
        assert_eq!(calls.to_string(), ended.ok().out.trim(), "{what}");
        let ids: BTreeSet<_> = trace.ranges().map(|range| range.context.context_id).collect();
        assert_eq!(ids.len(), threads, "{what}");
    }
    // A signal often comes just as its handler is called, and the call must not be taken for it.
    let (ended, trace) = program.record(options, "call-handler");
    let is_call = |range: &&Range| range.last.class == Class::IndirectCall;
    let (main, ranges) = (program.symbol("main"), trace.ranges());
    let calls = ranges.filter(is_call).filter(|range| main.contains(&range.start)).count();
    assert_eq!(calls.to_string(), ended.ok().out.trim());
    for what in ["generate", "patch"] {
        let log = program.log(options, what);
        program.record(options, what).1.assert_is(&log, what);
        program.record(&format!("{options} --timestamps=off"), what).1.assert_is(&log, what);
    }
    program.record(&format!("{options} --timestamps=off --context-id=off --cpu 0-1"), "fork");

    // The log has the instruction that faults, which never completes.
    let ran =
        |what| Vec::from_iter(program.log(options, what).into_iter().filter(|&at| at != faulting));
    program.record(options, "recover").1.assert_is(&ran("recover"), "recover");
    let (ended, trace) = program.record(options, "crash");
    assert_eq!(ended.code, Some(128 + 11));
    trace.assert_is(&ran("crash"), "crash");
    let exception = |event: &Event| if let Event::Exception(it) = event { Some(*it) } else { None };
    let last = trace.events.iter().rev().find_map(exception).unwrap();
    assert_eq!((last.number, last.return_address), (12, Some(faulting)));
}

#[test]
#[ignore = "needs QEMU and a cross compiler"]
fn threads_signals_forks_and_crashes_are_followed() {
    check_events(STATIC, "");
    check_events("arm-linux-gnueabihf-gcc -static", "");
}

#[test]
#[ignore = "needs a current qemu-aarch64, named by CURRENT_QEMU"]
fn a_current_qemu_gives_the_same() {
    let options = format!("--qemu {}", std::env::var("CURRENT_QEMU").expect("CURRENT_QEMU"));
    check_events(STATIC, &options);
    let program = Program::build("phases", STATIC);
    program.record(&options, "").1.assert_is(&program.log(&options, ""), "phases");
}

#[test]
#[ignore = "needs QEMU and a cross compiler"]
fn no_instruction_is_lost_or_invented_around_a_signal() {
    // A timer never repeats itself, so the log must be of the very run that is recorded.
    let program = Program::build("events", STATIC);
    let logging =
        [("QEMU_SINGLESTEP", "1"), ("QEMU_LOG", "exec,nochain"), ("QEMU_LOG_FILENAME", "log")];
    Ended::of(command_in(program.home(), "cstrace record --emulate ./events timer").envs(logging))
        .ok();
    let (mut traced, mut log) = (program.decode().addresses(), program.read_log());
    // An instruction that a signal follows is traced after the handler.
    traced.sort_unstable();
    log.sort_unstable();
    assert!(traced == log, "{} traced, {} ran", traced.len(), log.len());
}

#[test]
#[ignore = "needs QEMU and a cross compiler"]
fn input_output_and_status_pass_through() {
    let program = Program::build("events", STATIC);
    fs::write(program.home().join("input"), "x").unwrap();
    let input = fs::File::open(program.home().join("input")).unwrap();
    let ended = Ended::of(
        command_in(program.home(), "cstrace record --emulate ./events echo").stdin(input),
    );
    assert_eq!((ended.code, &*ended.out), (Some(42), "x"));
    assert!(program.record("", "exec").0.ok().err.contains("called exec"));
}

#[test]
#[ignore = "needs QEMU, a cross compiler, perf and NEWEST_PEERS"]
fn perf_reads_the_recordings() {
    let newest = format!("{}/bin/perf", std::env::var("NEWEST_PEERS").expect("NEWEST_PEERS"));
    let program = Program::build("phases", "aarch64-linux-gnu-gcc");
    for options in ["", "--emulate=ete --cycles", "--timestamps=off --context-id=off", "--snapshot"]
    {
        let ours = program.record(options, "").1.addresses();
        for perf in ["perf", &newest] {
            let script = program.run(&format!("{perf} script --itrace=i1i -F ip,sym")).ok().out;
            let address =
                |line: &str| u64::from_str_radix(line.split_whitespace().next()?, 16).ok();
            let theirs: Vec<_> = script.lines().filter_map(address).collect();
            assert!(script.contains(" compare\n"), "{perf} {options} has no symbols");
            assert!(theirs == ours, "{perf} {options}: {} for {}", theirs.len(), ours.len());
        }
    }
}
