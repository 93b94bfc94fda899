//! What `script` prints for STM and ITM.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use cstrace::encode::containers::elf::Elf;
use cstrace::encode::itm::{self, Item};
use cstrace::encode::{frames, stm};

use super::squeezed;
use crate::{Shell, cstrace};

fn itm_shell(items: &[&[Item]]) -> Shell {
    Shell::with_trace(&itm::encode(&items.concat(), Some(4096)))
}

#[test]
fn itm_gives_text_values_and_hardware_events() {
    let access = Some((true, (7, 4)));
    let shell = itm_shell(&[
        &Item::text(0, "boot"),
        &[Item::Write(1, (0xdead_beef, 4)), Item::LocalTime(5, 0)],
        &[Item::Write(0, (u32::from_le_bytes(*b" ok\n"), 4))],
        &[Item::Sample(Some(0x1004)), Item::LocalTime(100, 1), Item::Sample(None)],
        &[Item::Exception(15, 1), Item::Exception(15, 2), Item::Exception(0, 3)],
        &[Item::Watchpoint { comparator: 1, pc: Some(0x1008), address: None, access }],
        &[Item::CounterWrap(0x20), Item::Overflow, Item::GlobalTime(99)],
        &Item::text(40, "café\x1b[2J"),
    ]);
    let elf = Elf { symbols: vec![("main".into(), 0x1000..0x1010)], ..Elf::new(0x1000, &[0; 16]) };
    std::fs::write(shell.path("a.elf"), elf.finish()).unwrap();
    let ran = shell.run("script --core cortex-m4 --elf a.elf --reg ITM_TCR=0x100 trace.bin");
    let expected = [
        "ITM message: port 1 0xdeadbeef at cycle 20",
        "ITM text: port 0 \"boot ok\" before cycle 420",
        "ITM sample: 0x00001004 main+0x4 before cycle 420",
        "ITM sample: asleep",
        "ITM exception: enter SysTick",
        "ITM exception: exit SysTick",
        "ITM exception: resume Thread",
        "ITM watchpoint: 1 write 0x00000007 pc 0x00001008 main+0x8",
        "ITM counter: wrap CYC",
        "ITM gap: overflow",
        "ITM timestamp: at tick 99",
        "ITM text: port 40 \"café\\u{1b}[2J\"",
    ];
    assert_eq!((squeezed(&ran.out), ran.status), (expected.map(String::from).to_vec(), 0));

    let json = shell.run("script --json --port 1 trace.bin").out;
    let first: serde_json::Value = serde_json::from_str(json.lines().next().unwrap()).unwrap();
    assert_eq!((&first["data"], &first["cycles"]), (&"0xdeadbeef".into(), &5.into()));
    assert!(!json.contains("boot"));

    let check = shell.check_json("trace.bin");
    let counts = ["messages", "samples", "handler_entries", "watchpoints", "counter_wraps"];
    assert_eq!(counts.map(|name| check[name].as_u64().unwrap()), [15, 2, 1, 1, 1]);
    assert_eq!(shell.run("check trace.bin").status, 0);
    assert!(shell.run("packets trace.bin").out.contains("comparator 1 write 0x00000007"));
}

#[test]
fn the_format_of_writes_can_be_forced() {
    let shell = itm_shell(&[&Item::text(0, "a\x01")]);
    let run = |format| squeezed(&shell.run(&format!("script --messages {format} trace.bin")).out);
    assert_eq!(run("auto"), ["ITM text: port 0 \"a\"", "ITM message: port 0 0x01"]);
    assert_eq!(run("text"), ["ITM text: port 0 \"a\\u{1}\""]);
    assert_eq!(run("bytes"), ["ITM message: port 0 0x61", "ITM message: port 0 0x01"]);
}

#[test]
fn stm_text_is_kept_apart_by_master_and_channel() {
    let write = |master, channel, data: &[u8], time| {
        let (bits, marked) = (8 * data.len() as u8, data.is_empty());
        let data = data.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        stm::Item::Write { master, channel, data, bits, marked, time }
    };
    let items = [
        write(64, 1, b"from one", None),
        write(65, 1, b"othe", None),
        write(64, 2, &[1, 2], Some(1000)),
        write(65, 1, b"r", None),
        write(65, 1, b"", Some(2000)),
        write(64, 1, b"\n", Some(3000)),
    ];
    let stream = stm::encode(&stm::Options::default(), &items, None);
    let shell = Shell::with_trace(&frames::format(0x20, &stream));
    let expected = [
        "STM_32 0.000001000: message: master 64 channel 2 0x0201",
        "STM_32 0.000002000: text: master 65 channel 1 \"other\"",
        "STM_32 0.000003000: text: master 64 channel 1 \"from one\"",
    ];
    assert_eq!(squeezed(&shell.run("script trace.bin").out), expected);
    assert_eq!(squeezed(&shell.run("script --master 64 --channel 1 trace.bin").out), expected[2..]);
}

#[test]
fn standard_input_is_printed_before_it_ends() {
    let text = |text| itm::encode(&Item::text(0, text), None);
    let framed = |line| text(line).chunks(2).flat_map(|it| frames::format(1, it)).collect();
    let encoders: [(&dyn Fn(&'static str) -> Vec<u8>, _); 2] = [(&text, "ITM"), (&framed, "ITM_1")];
    for (encode, source) in encoders {
        let shell = Shell::with_trace(&[]);
        let mut command = shell.command(cstrace(), "script --core cortex-m4 -F comm -");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut probe, out) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
        let (to, from) = std::sync::mpsc::channel();
        std::thread::spawn(move || BufReader::new(out).lines().try_for_each(|it| to.send(it)).ok());
        for line in ["first\n", "second\n"] {
            probe.write_all(&encode(line)).unwrap();
            let printed = from.recv_timeout(std::time::Duration::from_secs(60)).unwrap().unwrap();
            assert_eq!(squeezed(&printed), [format!("{source} text: port 0 \"{}\"", line.trim())]);
        }
        drop(probe);
        assert!(child.wait().unwrap().success());
    }
}
