//! The writes of the sysfs back end, and the state that it leaves.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Stdio;
use std::time::Duration;

use cstrace::encode::etm4::{Config, Writer};
use cstrace::encode::{Context, frames};

use crate::mock::Mock;
use crate::{Ended, command_in, compile};

const ENABLES: [&str; 3] = ["tmc_etr0/enable_sink", "etm0/enable_source", "etm1/enable_source"];

/// The writes to CPU 0's unit, as `file=value`.
fn writes(mock: &Mock, options: &str) -> String {
    let plan = mock.plan(&format!("--backend sysfs --cpu 0 {options}"));
    let writes = plan.lines().filter_map(|line| line.strip_prefix("echo ")?.split_once(" > etm0/"));
    writes.map(|(value, file)| format!("{file}={value};")).collect()
}

#[test]
fn sources_are_programmed_then_sinks_enabled_then_sources() {
    let plan =
        Mock::linux_6_1().plan("--backend sysfs --all --timestamps=off --buffer-size 4M true");
    let source = |name| {
        format!(
            "echo 0x1 > {name}/reset\necho 0x8001040 > {name}/mode\necho 0x6 > {name}/ns_exlevel_vinst\n\
             echo 0xf > {name}/s_exlevel_vinst\necho 0xc > {name}/syncfreq\n"
        )
    };
    let rest = "echo 0x400000 > tmc_etr0/buffer_size\necho 1 > tmc_etr0/enable_sink\n\
        echo 1 > etm0/enable_source\necho 1 > etm1/enable_source\ntrue\n\
        echo 0 > etm0/enable_source\necho 0 > etm1/enable_source\n\
        cp ./dev/tmc_etr0 snapshot/trace_0.bin\necho 0 > tmc_etr0/enable_sink";
    assert_eq!(plan, source("etm0") + &source("etm1") + rest);
}

#[test]
fn each_wish_has_its_writes() {
    let (mock, pid) = (Mock::linux_6_1(), std::process::id());
    let everywhere = "addr_idx=0x0;addr_range=0x0 0xffffffffffffffff 0";
    for (options, expected) in [
        (
            "--all --timestamps=1000",
            "cntr_idx=0x0;cntrldvr=0x3e8;cntr_val=0x3e8;cntr_ctrl=0x10001;res_idx=0x2;res_ctrl=0x20001;event_ts=0x2;",
        ),
        ("--all --sync-period 1K", "syncfreq=0xa;"),
        ("--all --cycles=16 --branch-broadcast", "mode=0x8000870;"),
        ("--all --cycles=16 --branch-broadcast", "cyc_threshold=0x10;bb_ctrl=0x0;"),
        ("--all --kernel", "ns_exlevel_vinst=0x5;s_exlevel_vinst=0xf;"),
        ("--all --user --kernel --security secure", "ns_exlevel_vinst=0x7;s_exlevel_vinst=0x0;"),
        ("--all --security both", "ns_exlevel_vinst=0x6;s_exlevel_vinst=0xe;"),
        (
            "--all --only 0x1000-0x2000 --exclude 0x1100-0x1200",
            "addr_idx=0x0;addr_range=0x1000 0x1fff 0;addr_idx=0x2;addr_range=0x1100 0x11ff 1;",
        ),
        ("--all --start-at 0x1000", "mode=0x1840;"),
        (
            "--all --start-at 0x1000 --stop-at 0x2000",
            "addr_idx=0x0;addr_start=0x1000;addr_idx=0x1;addr_stop=0x2000;",
        ),
        ("--all --kernel --stop-at schedule", "mode=0x8001840;"),
        ("--all --kernel --stop-at schedule", "addr_idx=0x0;addr_stop=0xffff800008020000;"),
        (
            "--all --vmid 7",
            &format!(
                "vmid_idx=0x0;vmid_val=0x7;{everywhere};addr_ctxtype=vmid;addr_idx=0x1;addr_ctxtype=vmid;"
            ),
        ),
        (
            &format!("--pid {pid}"),
            &format!(
                "ctxid_idx=0x0;ctxid_pid={pid:#x};{everywhere};addr_ctxtype=ctxid;addr_idx=0x1;addr_ctxtype=ctxid;"
            ),
        ),
    ] {
        let writes = writes(&mock, options);
        assert!(writes.contains(expected), "for {options}: {writes}");
    }
}

#[test]
fn what_the_hardware_lacks_is_refused() {
    for (file, value, options, reason) in [
        ("etm1/trcidr/trcidr3", "0x2000004", "--sync-period 256", "etm1 has a fixed sync period"),
        ("etm0/mgmt/trcauthstatus", "0x8c", "--security both", "may not trace Secure state"),
        ("etm0/numvmidc", "0x0", "--vmid 1", "no VMID comparator"),
        ("etm0/numvmidc", "0x1", "--vmid 256", "VMIDs of 8 bits"),
        ("etm0/numcidc", "0x0", "", "add --all"),
        ("etm0/nr_cntr", "0x0", "--timestamps=64", "no counter"),
        ("etm0/nr_addr_cmp", "0x1", "--exclude 0x10-0x20", "need 2 pairs"),
        ("etm0/cpu", "0", "--sink tmc_etf0 --buffer-size 1M", "tmc_etf0 is fixed"),
        ("etm0/cpu", "0", "--autofdo", "--backend perf"),
        ("etm1/enable_source", "1", "", "etm1 is in use"),
        ("tmc_etf0/enable_sink", "1", "", "tmc_etf0 is in use"),
    ] {
        let mock = Mock::linux_6_1();
        mock.set(file, value).record(&format!("--backend sysfs {options} true")).fails_with(reason);
        assert_eq!([mock.get(file), mock.get("etm0/reset")], [value, "0"]);
    }
    let mock = Mock::linux_7();
    mock.record("--backend sysfs true").fails_with("kernel runs at EL2");
    mock.record("--backend sysfs --all").fails_with("a TRBE needs --backend perf");
    mock.set("tmc_etr0/enable_sink", "0")
        .set("../../../../dev/tmc_etr0", "")
        .connect("ete0", "tmc_etr0");
    assert!(
        mock.plan("--backend sysfs --all --kernel --cpu 0").contains("0x3 > ete0/ns_exlevel_vinst")
    );
}

#[test]
fn a_command_runs_while_the_devices_are_enabled() {
    let mock = Mock::linux_6_1();
    mock.script(
        "work",
        &format!("cd $D; cat {} etm0/ctxid_pid; printf '%#x' $$; exit 7", ENABLES.join(" ")),
    );
    let ended = mock.record("--backend sysfs ./work");
    let lines: Vec<_> = ended.out.lines().collect();
    assert_eq!(
        (ended.code, &lines[..3], lines[3]),
        (Some(7), &["1"; 3][..], lines[4]),
        "{ended:?}"
    );
    assert_eq!(ENABLES.map(|file| mock.get(file)), ["0"; 3]);
}

#[test]
fn a_library_is_found_where_it_was_loaded_and_its_code_is_saved() {
    let mock = Mock::linux_6_1();
    compile(mock.root(), "phases", &std::env::var("TARGET_CC").unwrap_or("cc".into()));
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let library = maps.split_whitespace().find(|word| word.contains("/libc.so")).unwrap();
    let ended = mock.record(&format!("--backend sysfs --exclude qsort@{library} ./phases where"));
    let address = ended.out.lines().last().unwrap_or_else(|| panic!("{ended:?}"));
    assert!(mock.get("etm0/addr_range").starts_with(&format!("{address} ")), "{ended:?}");

    let address = u64::from_str_radix(&address[2..], 16).unwrap();
    let core = fs::read_to_string(mock.root().join("snapshot/cpu_0.ini")).unwrap();
    let numbers = |key| {
        core.lines().filter_map(move |line| u64::from_str_radix(line.strip_prefix(key)?, 16).ok())
    };
    let mut dumps = numbers("address=0x").zip(numbers("length=0x"));
    assert!(dumps.any(|(start, length)| (start..start + length).contains(&address)));
}

#[test]
fn kernel_trace_decodes_against_the_saved_kcore() {
    const TEXT: u64 = 0xffff_8000_0801_0000;
    let mock = Mock::linux_6_1();
    let header = [0x0001_0102_464c_457f, 0, 0x1_00b7_0004, 0, 64, 0, 0x38_0040_0000_0000, 1];
    let segment = [0x5_0000_0001, 120, TEXT, 0, 0x10100, 0x10100, 4];
    let mut kcore: Vec<_> =
        header.iter().chain(&segment).flat_map(|word| word.to_le_bytes()).collect();
    // NOP, then a branch back to it.
    kcore.extend([0xd503_201f_u32, 0x17ff_ffff].map(u32::to_le_bytes).as_flattened());
    kcore.resize(120 + 0x10100, 0);
    fs::write(mock.root().join("proc/kcore"), kcore).unwrap();
    let mut trace = Writer::new(&Config::ETM4);
    trace.start(TEXT, Context { exception_level: 1, ..Context::AARCH64 }).atoms("EEE");
    fs::write(mock.root().join("dev/tmc_etr0"), frames::format(0x12, &trace.take_bytes())).unwrap();

    for _ in 0..3 {
        let ended = mock.record("--backend sysfs --all --kernel true").ok();
        assert!(ended.err.contains("snapshot: 6 instructions in"), "{ended:?}");
    }
    Ended::of(&mut command_in(mock.root(), "cstrace check --strict snapshot.old")).ok();
    let mode = mock.root().join("snapshot").metadata().unwrap().mode();
    assert_eq!(mode & 0o077, 0, "others can read the kernel");
}

#[test]
fn a_failure_leaves_every_device_disabled_and_no_output() {
    let mock = Mock::linux_6_1();
    mock.script("work", "touch ran");
    mock.record("--backend sysfs --cycles ./work").fails_with("dropped some options");
    assert_eq!(ENABLES.map(|file| mock.get(file)), ["0"; 3]);

    mock.remove(ENABLES[2]).record("--backend sysfs ./work").fails_with("cannot take 1");
    assert_eq!([ENABLES[0], ENABLES[1]].map(|file| mock.get(file)), ["0"; 2]);
    assert!(!mock.root().join("ran").exists() && !mock.root().join("snapshot").exists());
}

#[test]
fn a_command_gets_its_real_time_signals() {
    let mock = Mock::linux_6_1();
    mock.script("work", "trap 'echo caught' 40; kill -40 $$; kill -41 $$");
    let ended = mock.record("--backend sysfs ./work");
    assert_eq!((ended.code, &*ended.out), (Some(128 + 41), "caught\n"), "{ended:?}");
    assert!(mock.root().join("snapshot/trace_0.bin").exists());
}

#[test]
fn an_interrupt_ends_the_recording_and_disables_every_device() {
    for command in ["", "sleep 60"] {
        let mock = Mock::linux_6_1();
        // A shell has its background jobs ignore the signal.
        let mut recorder = command_in(mock.root(), "env --default-signal=INT");
        let line = format!("record --root . --backend sysfs --all {command}");
        recorder.arg(env!("CARGO_BIN_EXE_cstrace")).args(line.split_whitespace());
        let mut recorder = recorder.stderr(Stdio::null()).spawn().unwrap();
        while mock.get(ENABLES[2]) != "1" {
            assert_eq!(recorder.try_wait().unwrap(), None);
            std::thread::sleep(Duration::from_millis(5));
        }
        Ended::of(command_in(mock.root(), "sh -c").arg(format!("kill -INT {}", recorder.id())))
            .ok();
        assert!(recorder.wait().unwrap().code().is_some());
        assert_eq!(ENABLES.map(|file| mock.get(file)), ["0"; 3]);
        assert!(mock.root().join("snapshot/trace_0.bin").exists());
    }
}

#[test]
fn an_output_in_no_folder_is_refused() {
    let ended = Mock::linux_6_1().record("--backend sysfs --all -o nowhere/snapshot true");
    assert!(ended.err.contains("nowhere is not a folder"), "{ended:?}");
}
